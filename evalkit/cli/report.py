"""evalkit report."""

import sys
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from evalkit.cli.app import command
from evalkit.cli.arguments import Conditions, Names, RunFolder
from evalkit.cli.output import At, By, Metrics, Plots, TableStyle
from evalkit.cli.parsing import pairs
from evalkit.errors import InputError
from evalkit.text import printable

if TYPE_CHECKING:
    from evalkit.analysis import Results
    from evalkit.report import Drawing

_KINDS = "det, sweep, histogram, tippett, ece, pav or bayes-error"


@dataclass(frozen=True)
class Narrowing:
    """What to show of a run."""

    metric: Metrics = None
    system: Annotated[Names, typer.Option("--system", "-s", metavar="NAME", help="Only this one.")] = None
    condition: Conditions = None
    by: By = None
    intervals: Annotated[bool, typer.Option(help="Without them, paired differences are left out too.")] = True
    name: Annotated[Names, typer.Option(metavar="OLD=NEW", help="Show a system, condition or group by a name.")] = None

    def of(self, results: Results) -> Results:
        from evalkit.analysis import break_down
        from evalkit.report import narrow

        results = break_down(results, self.by) if self.by else results
        systems, conditions = self.system or (), self.condition or ()
        return narrow(results, self.metric or (), self.intervals, systems=systems, conditions=conditions)


@dataclass(frozen=True)
class Pictures:
    plots: Plots = None
    kind: Annotated[Names, typer.Option(metavar="NAME", help=f"Only this plot: {_KINDS}.")] = None
    at: At = None
    limits: Annotated[str | None, typer.Option(metavar="LOW,HIGH", help="Of a DET plot, in percent.")] = None
    size: Annotated[str | None, typer.Option(metavar="WIDTH,HEIGHT", help="Of each panel, in inches.")] = None
    together: Annotated[str | None, typer.Option(metavar="conditions|groups", help="Draw all in one plot.")] = None

    @property
    def file_type(self) -> str | None:
        return self.plots or ("png" if any(vars(self).values()) else None)

    def drawing(self) -> Drawing:
        from evalkit.report import Drawing

        limits, size = _two_numbers(self.limits, "--limits"), _two_numbers(self.size, "--size")
        return Drawing(limits=limits, size=size, together=self.together)


def _two_numbers(text: str | None, option: str) -> tuple[float, float] | None:
    if text is None:
        return None
    try:
        first, second = map(float, text.split(","))
    except ValueError:
        raise InputError(f"{option} {text}: give two numbers with a comma between them.") from None
    return first, second


@command
def report(
    run: RunFolder,
    narrowing: Narrowing,
    pictures: Pictures,
    table: TableStyle = "rich",
    label: Annotated[str, typer.Option(metavar="KEY", help="The LaTeX label of --table paper.")] = "tab:results",
    nist: Annotated[
        str | None, typer.Option(metavar="FORM", help="Write submissions to OUT/nist-FORM: sre04, sre08, sre18, sre21.")
    ] = None,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="For plots and submissions; else RUN_DIR.")] = None,
) -> None:
    """Print a stored run's tables, or write its plots or NIST submissions."""
    from evalkit import report as reports
    from evalkit.runs.staging import one_writer

    reports.check_style(table)
    plots = pictures.file_type
    kinds = pictures.kind or ()
    drawing = pictures.drawing()
    if plots:
        reports.check_plots(kinds, plots)
    folder = run.parent if run.is_file() else run
    out = out or folder
    with one_writer(out) if (plots or nist) and out == folder and folder.is_dir() else nullcontext():
        results = narrowing.of(reports.read_run(run, scores=bool(plots or nist or narrowing.by)))
        written = reports.export_nist(results, out, nist) if nist else []
        results = reports.rename(results, pairs(narrowing.name, "--name OLD=NEW"))
        if plots:
            written += reports.save_plots(results, out / "plots", kinds, plots, pictures.at or (), drawing)
    if not (plots or nist) or table != "rich":
        reports.print_results(results, table, label)
    for path in written:
        print(f"Wrote {printable(str(path))}", file=sys.stderr)
