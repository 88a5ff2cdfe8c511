"""The options and the last step of every command that gives results."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from evalkit.errors import InputError
from evalkit.text import printable

if TYPE_CHECKING:
    from evalkit.analysis import Results

Metrics = Annotated[list[str] | None, typer.Option(metavar="NAME", help="Show this metric instead of the usual ones.")]
By = Annotated[list[str] | None, typer.Option(metavar="COLUMN", help="Break the results down by this column.")]
Baseline = Annotated[str | None, typer.Option(metavar="SYSTEM", help="Compare with it, not the first.")]
Resamples = Annotated[int, typer.Option(metavar="N", help="Of the bootstrap; 0 gives no intervals.")]
Style = Annotated[str, typer.Option(metavar="STYLE", help="rich, markdown, latex or csv.")]
Plots = Annotated[str | None, typer.Option(metavar="png|svg|pdf", help="Also write plots to OUT/plots.")]
At = Annotated[list[str] | None, typer.Option(metavar="V1,V2", help="Plot the curves of these swept values.")]
Json = Annotated[bool, typer.Option("--json", help="Print results.json instead of a table.")]


@dataclass(frozen=True)
class Output:
    """How to show results. A wrong option is refused at once, before any work is done."""

    table: str
    out: Path | None
    plots: str | None
    json: bool
    at: Sequence[str] = ()

    def __post_init__(self) -> None:
        from evalkit import report

        report.check_style(self.table)
        if self.out:
            report.check_out(self.out)
        if self.plots:
            report.check_plots((), self.plots)
            if not self.out:
                raise InputError("--plots needs a folder to write to. Add --out DIR.")
        elif self.at:
            raise InputError("--at chooses the curves of plots. Add --plots png.")

    def show(self, results: "Results") -> None:
        from evalkit import report

        if results.reused:
            shares = (f"{reused:,} of {total:,} {what}" for what, (reused, total) in results.reused.items())
            print(f"Reused from the cache: {', '.join(shares)}.", file=sys.stderr)
        if self.out:  # first, since printing fails when a pipe is closed
            report.write_run(results, self.out)
        if self.json:
            print(results.to_json())
        else:
            report.print_results(results, self.table)
        sys.stdout.flush()
        if self.out:
            if self.plots:
                report.save_plots(results, self.out / "plots", (), self.plots, self.at)
            print(printable(f"Scores, results.json and report.html are in {self.out}"), file=sys.stderr)
