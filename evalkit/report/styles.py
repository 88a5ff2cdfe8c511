"""Prints what the user chose of the results, in the style that they chose."""

import sys
from collections.abc import Callable
from functools import partial

from rich.console import Console

from evalkit.analysis.results import Results
from evalkit.diagnosis import Diagnosis
from evalkit.errors import InputError, suggest
from evalkit.report.console import terminal_text
from evalkit.report.errors import summarize_errors
from evalkit.report.markdown import to_markdown
from evalkit.report.spreadsheet import to_csv
from evalkit.report.summary import summarize
from evalkit.report.table import Summary
from evalkit.report.tex import LABEL, to_latex, to_paper

STYLES = ("rich", "full", "markdown", "latex", "paper", "csv")


def check_style(style: str) -> None:
    """Refuse what `print_results` would refuse, before there are any results."""
    if style not in STYLES:
        raise InputError(f"there is no table style called '{style}'. {suggest(style, STYLES)}")


def print_results(results: Results, style: str = "rich", label: str = LABEL) -> None:
    """Print the tables and notes on standard output. `label` is that of a paper's table."""
    check_style(style)
    writers: dict[str, Callable[[Results], str]] = {
        "markdown": to_markdown,
        "latex": to_latex,
        "paper": partial(to_paper, label=label),
        "csv": to_csv,
    }
    if style in writers:
        sys.stdout.write(_encodable(writers[style](results)))
    else:
        _print(summarize(results, details=style == "full"))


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


def _encodable(text: str) -> str:
    """A narrow encoding of the output must not cost the results of a long run."""
    encoding = sys.stdout.encoding or "utf-8"
    return text.encode(encoding, "backslashreplace").decode(encoding)
