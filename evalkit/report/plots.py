"""Charts as PNG, SVG or PDF files."""

import io
import logging
import math
import re
import textwrap
import warnings
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from evalkit.analysis.results import Results
from evalkit.errors import InputError, suggest
from evalkit.report.charts import PLOT_KINDS, make_charts
from evalkit.report.drawing import USUAL, Chart, Drawing, Panel, Style
from evalkit.runs.staging import staging
from evalkit.text import FileNames, printable

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# With no dates in them, the same results give the same bytes.
_METADATA: dict[str, dict[str, Any]] = {"png": {}, "svg": {"Date": None}, "pdf": {"CreationDate": None}}
PLOT_FILE = re.compile(rf"({'|'.join(PLOT_KINDS)})(-.+)?\.({'|'.join(_METADATA)})")
_SETTINGS: dict[Any, Any] = {
    "text.parse_math": False,
    "text.usetex": False,
    "font.size": 9,
    "svg.fonttype": "none",
    "svg.hashsalt": "evalkit",
    "pdf.fonttype": 42,
}
_MARKERS = {"dot": ("o", 3.5), "circle": ("o", 4.5), "square": ("s", 7)}
_NEEDS = {"sweep": "a run with --sweep", **dict.fromkeys(("tippett", "ece", "pav", "bayes-error"), "calibrated LLRs")}
log = logging.getLogger(__name__)


def check_plots(kinds: Sequence[str], file_type: str) -> None:
    """Refuse what `save_plots` would refuse, before there are any results."""
    if file_type not in _METADATA:
        raise InputError(f"plots cannot be written as '{file_type}'. Choose one of {', '.join(_METADATA)}.")
    for kind in kinds:
        if kind not in PLOT_KINDS:
            raise InputError(f"there is no plot called '{kind}'. {suggest(kind, PLOT_KINDS)}")


def figures(
    results: Results, kinds: Sequence[str] = (), at: Sequence[str] = (), drawing: Drawing = USUAL
) -> dict[str, Figure]:
    """Matplotlib figures named KIND-CONDITION, of these kinds or of all that the results allow. Notebooks show them.

    `at` chooses the sweep points whose curves are drawn, as '5,20' or as 'background.minutes=5,20'.
    """
    import matplotlib

    check_plots(kinds, "png")
    charts = list(make_charts(results, list(dict.fromkeys(kinds)), at, drawing))
    for kind in kinds:
        if not any(chart.kind == kind for chart in charts):
            log.warning("no %s plot was drawn: it needs %s.", kind, _NEEDS.get(kind, "scores of both classes"))
    with matplotlib.rc_context(_SETTINGS):
        return {_name(chart, drawing): _figure(chart, drawing.size) for chart in charts}


def save_plots(
    results: Results,
    folder: str | Path,
    kinds: Sequence[str] = (),
    file_type: str = "png",
    at: Sequence[str] = (),
    drawing: Drawing = USUAL,
) -> list[Path]:
    """Write each of the `figures` into a folder."""
    import matplotlib

    check_plots(kinds, file_type)
    drawn = figures(results, kinds, at, drawing)
    names = FileNames()
    with (
        staging(Path(folder)) as stage,
        matplotlib.rc_context(_SETTINGS),
        warnings.catch_warnings(record=True) as caught,
    ):
        warnings.filterwarnings("always", "Glyph")
        for name, figure in drawn.items():
            path = stage.path(names.path(name, suffix=f".{file_type}"))
            figure.savefig(path, dpi=180, metadata=_METADATA[file_type], bbox_inches="tight")
        stage.commit()
    if file_type != "svg" and any("Glyph" in str(warning.message) for warning in caught):
        log.warning("the plots' font lacks some characters of the names. SVG plots use the viewer's fonts.")
    return [Path(folder, name) for name in stage.names]


def _name(chart: Chart, drawing: Drawing) -> str:
    return "-".join(filter(None, [chart.kind, chart.condition, "" if chart.kind == "sweep" else drawing.together]))


def _png(figure: Figure) -> bytes:
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=110, bbox_inches="tight")
    return image.getvalue()


def _figure(chart: Chart, size: tuple[float, float] | None) -> Figure:
    from matplotlib.figure import Figure
    from matplotlib.lines import Line2D

    count = len(chart.panels)
    across = {4: 2, 7: 4, 8: 4}.get(count, min(count, 3))
    down = math.ceil(count / across)
    width, height = size or ((4.2, 4.2) if count == 1 else (3.5, 2.9))
    figure = Figure((across * width, down * height), layout="constrained")
    figure._repr_png_ = partial(_png, figure)  # type: ignore[attr-defined]  # for notebooks without pyplot
    for number, panel in enumerate(chart.panels, 1):
        _draw(figure.add_subplot(down, across, number), panel)
    if chart.condition and size is None:  # a figure that is sized for a paper has a caption instead
        figure.suptitle(printable(chart.condition), fontweight="bold")
    handles = [Line2D([], [], **_line_options(style)) for style in chart.legend.values()]
    labels = [printable(label) for label in chart.legend]
    # Below the figure, which grows to hold it when saved: a legend hides no curve and no name is cut.
    columns = max(1, int(across * width * 13 // (max(map(len, labels)) + 7)))
    figure.legend(
        handles, labels, loc="upper center", bbox_to_anchor=(0.5, 0), ncols=columns, frameon=False, handlelength=2.6
    )
    return figure


def _draw(axes: Axes, panel: Panel) -> None:
    for x, y, style in panel.traces:
        if style.shape == "area":
            axes.fill(x, y, color=style.color, alpha=0.16, linewidth=0)
        else:
            axes.plot(x, y, **_line_options(style))
    for axis, (label, _, _, ticks) in ((axes.xaxis, panel.x), (axes.yaxis, panel.y)):
        axis.set_ticks(list(ticks), [printable(text) for text in ticks.values()])
        axis.set_label_text(printable(label))
    axes.set(xlim=(panel.x.low, panel.x.high), ylim=(panel.y.low, panel.y.high), axisbelow=True)
    axes.set_title(textwrap.fill(printable(panel.title), 44, break_on_hyphens=False), fontsize=9)
    axes.grid(color="#e4e4e4", linewidth=0.6)


def _line_options(style: Style) -> dict[str, Any]:
    if style.shape in _MARKERS:
        marker, size = _MARKERS[style.shape]
        face = "white" if style.shape == "square" else style.color
        marks = {"marker": marker, "markersize": size, "markerfacecolor": face, "markeredgewidth": 1.2}
        return {"color": style.color, "linestyle": "none", "clip_on": False, "zorder": 3, **marks}
    if style.shape == "area":
        return {"color": style.color, "linewidth": 8, "alpha": 0.3, "solid_capstyle": "butt"}
    width = 0.7 if style.shape == "guide" else 1.5
    return {"color": style.color, "linewidth": width, "linestyle": (0, style.dash) if style.dash else "solid"}
