"""Prints what the user chose of the results, in the style that they chose."""

import sys
from collections.abc import Sequence
from typing import Any

from rich.console import Console

from evalkit.analysis.results import Results
from evalkit.diagnosis import Diagnosis
from evalkit.errors import InputError, suggest
from evalkit.report.console import terminal_text
from evalkit.report.errors import summarize_errors
from evalkit.report.markup import to_csv, to_latex, to_markdown
from evalkit.report.summary import summarize
from evalkit.report.table import Summary

_WRITERS = {"markdown": to_markdown, "latex": to_latex, "csv": to_csv}
STYLES = ("rich", *_WRITERS)


def check_style(style: str) -> None:
    """Refuse what `print_results` would refuse, before there are any results."""
    if style not in STYLES:
        raise InputError(f"there is no table style called '{style}'. {suggest(style, STYLES)}")


def print_results(results: Results, style: str = "rich") -> None:
    """Print the tables, weights and notes on standard output."""
    check_style(style)
    if style in _WRITERS:
        sys.stdout.write(_encodable(_WRITERS[style](results)))
    else:
        _print(summarize(results))


def print_errors(diagnosis: Diagnosis) -> None:
    _print(summarize_errors(diagnosis))


def _print(summary: Summary) -> None:
    console = Console()
    text = terminal_text(summary, console)
    console.print(
        text if _encodable(text.plain) == text.plain else _encodable(text.plain),
        soft_wrap=True,
        markup=False,
        emoji=False,
        highlight=False,
    )


def narrow(results: Results, metrics: Sequence[str] = (), intervals: bool = True) -> Results:
    """The same results, showing these metrics in this order, and perhaps with no intervals or paired differences."""
    known = {metric.name: metric for metric in results.metrics}
    changes: dict[str, Any] = {}
    for name in metrics:
        if name not in known:
            raise InputError(f"this run has no metric called '{name}'. {suggest(name, known)}")
    if metrics:
        order = dict.fromkeys([*metrics, *known])
        changes["metrics"] = [known[name].model_copy(update={"shown": name in metrics}) for name in order]
    if not intervals:
        changes |= {"rows": [row.model_copy(update={"intervals": {}}) for row in results.rows], "comparisons": []}
        changes["group_comparisons"] = []
    return results.model_copy(update=changes)


def _encodable(text: str) -> str:
    """A narrow encoding of the output must not cost the results of a long run."""
    encoding = sys.stdout.encoding or "utf-8"
    return text.encode(encoding, "backslashreplace").decode(encoding)
