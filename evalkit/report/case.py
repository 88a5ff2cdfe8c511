"""A forensic case as a summary for the terminal, and as a folder with its page."""

import shutil
import textwrap
from pathlib import Path

import numpy as np
import polars as pl

from evalkit.analysis.case import Case
from evalkit.analysis.scored import Scored
from evalkit.report import case_wording, ratios
from evalkit.report.drawing import COLORS, DASHES, GREY, GUIDE, Chart, Style, Trace
from evalkit.report.templating import templates
from evalkit.report.wording import grouped
from evalkit.runs.staging import staging
from evalkit.text import printable, show
from evalkit.trials.stored import write_text
from evalkit.trials.table import CLASS_NAMES

_SAME, _DIFFERENT = Style(COLORS[0]), Style(COLORS[1], DASHES[1])
_REMEDY = (
    "Validate on recordings like the case's, or state how they differ with --degrade-known and --degrade-questioned. "
    "If the case has more speech than they do, give an excerpt of it."
)
_CASE, _BOUNDS = Style(COLORS[-1]), Style(GREY, DASHES[2])


def case_text(case: Case) -> str:
    width = min(shutil.get_terminal_size().columns, 100)

    def wrapped(text: str, indent: str = "") -> str:
        return textwrap.fill(printable(text), width, initial_indent=indent, subsequent_indent=" " * len(indent))

    lines = [case_wording.headline(case)]
    lines += [wrapped(sentence, "- " if case.reasons else "") for sentence in case_wording.conclusion(case)]
    if not all(check.passed for check in case.checks):
        lines.append(wrapped(_REMEDY))
    if case.validation:
        lines += [
            "",
            wrapped(f"Validation of {case.setup.system} on '{case.setup.condition}', as matched to the case:"),
        ]
        lines += [f"  {label:36}{text}" for label, text in case_wording.figures(case.validation)]
        lines += ["", *(wrapped(sentence, "Note: ") for sentence in case_wording.cautions(case))]
    return "\n".join(lines).rstrip()


def case_page(case: Case) -> str:
    """One file that needs no other, and no script."""
    origin = [(key, show(case.provenance[key])) for key in ("protocol file", "kernels")]
    origin.append(("plugins", ", ".join(case.provenance["plugins"])))
    origin += [("file", f"{path}, SHA-256 {digest}") for path, digest in case.provenance["files"].items()]
    checks = {
        role: grouped((check for check in case.checks if check.role == role), lambda check: check.measure)
        for role in case.setup.degradations
    }
    template = templates().get_template("case.html.jinja")
    return template.render(case=case, words=case_wording, charts=case_charts(case), checks=checks, origin=origin)


def write_case(case: Case, out: str | Path) -> None:
    """Write case.html, case.json and validation.tsv. Those of an earlier, different case move to `out/earlier/N`."""
    texts = {"case.html": case_page(case), "case.json": case.to_json()}
    with staging(Path(out)) as stage:
        for name, text in texts.items():
            stage.path(name).write_text(text, encoding="utf-8")
        if case.scored:
            write_text(_validation_table(case.scored), stage.path("validation.tsv"))
        earlier = Path(out, "case.json")
        is_another = earlier.is_file() and earlier.read_bytes() != stage.staged("case.json").read_bytes()
        inputs = [exhibit.path for exhibit in case.exhibits]
        stage.commit(keep=[*texts, "validation.tsv"] if is_another else [], inputs=inputs)


def case_charts(case: Case) -> list[Chart]:
    if case.scored is None or case.validation is None:
        return []
    series = [ratios.Ratios(np.asarray(case.scored.llrs), case.scored.trials.labels, _SAME, _DIFFERENT)]
    tippett = ratios.tippett(series, including=case.validation.bounds)
    tippett.traces.extend(Trace([bound, bound], [0, 100], _BOUNDS) for bound in case.validation.bounds)
    key = {"same speaker: LR at or below": _SAME, "different speakers: at or above": _DIFFERENT, "bounds": _BOUNDS}
    if case.log10_lr is not None and case.interval is not None:
        band = Trace(np.repeat(case.interval, 2), [0, 100, 100, 0], _CASE._replace(shape="area"))
        tippett.traces.extend([band, Trace([case.log10_lr] * 2, [0, 100], _CASE)])
        key["this case, with its interval"] = _CASE
    entropies = {"the LRs": _SAME, "after PAV": _SAME._replace(shape="guide"), "every LR at 1": ratios.NEUTRAL}
    return [
        Chart("tippett", "Tippett plot", [tippett], key),
        Chart("ece", "ECE plot", [ratios.cross_entropy(series)], entropies),
        Chart("pav", "PAV plot", [ratios.pav(series)], {"the LRs": _SAME, "perfect calibration": GUIDE}),
    ]


def _validation_table(scored: Scored) -> pl.DataFrame:
    """As `evalkit eval` reads a score file."""
    trials = scored.trials
    columns = {role: side.trial_ids for role, side in trials.sides.items()}
    if not any(side.speakers.has_nulls() for side in trials.sides.values()):
        columns |= {f"{role}_speaker": side.speakers.gather(side.index) for role, side in trials.sides.items()}
    log10_lrs = np.asarray(scored.llrs) / ratios.LN_10
    return pl.DataFrame({**columns, "label": CLASS_NAMES.gather(trials.classes), "log10_lr": log10_lrs})
