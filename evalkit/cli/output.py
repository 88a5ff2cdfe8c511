"""The options and the last step of every command that gives results."""

import json
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from evalkit.cli.arguments import Names, Seed
from evalkit.errors import InputError, PluginError
from evalkit.text import printable

if TYPE_CHECKING:
    from evalkit.analysis import Results

Metrics = Annotated[Names, typer.Option(metavar="NAME", help="Show this metric instead of the usual ones.")]
TableStyle = Annotated[str, typer.Option(metavar="STYLE", help="rich, markdown, latex or csv.")]
Plots = Annotated[str | None, typer.Option(metavar="png|svg|pdf", help="Write plots to OUT/plots.")]
At = Annotated[Names, typer.Option(metavar="V1,V2", help="Plot the curves of these swept values.")]


@dataclass(frozen=True)
class Request:
    """What to measure, and how to show it."""

    metric: Metrics = None
    by: Annotated[Names, typer.Option(metavar="COLUMN", help="Break the results down by this column.")] = None
    baseline: Annotated[str | None, typer.Option(metavar="SYSTEM", help="Compare with it, not the first.")] = None
    resamples: Annotated[int, typer.Option(metavar="N", help="Of the bootstrap; 0 gives no intervals.")] = 1000
    seed: Seed = 0
    table: TableStyle = "rich"
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="The run folder, with report.html.")] = None
    plots: Plots = None
    at: At = None
    json: Annotated[bool, typer.Option("--json", help="Print results.json instead of a table.")] = False

    def arguments(self) -> dict[str, Any]:
        """For `evaluate`. A wrong option is refused here, so ask for them before any work is done."""
        from evalkit import analysis, report

        analysis.check_request([], self.metric or (), resamples=self.resamples)
        report.check_style(self.table)
        if self.out:
            report.check_out(self.out)
        if self.plots:
            report.check_plots((), self.plots)
            if not self.out:
                raise InputError("--plots needs a folder to write to. Add --out DIR.")
        elif self.at:
            raise InputError("--at chooses the curves of plots. Add --plots png.")
        choices: dict[str, Sequence[str]] = {"metrics": self.metric or (), "by": self.by or ()}
        return {**choices, "baseline": self.baseline, "resamples": self.resamples, "seed": self.seed}

    def show(self, results: "Results") -> None:
        from evalkit import report
        from evalkit.runs.staging import one_writer

        if results.reused:
            shares = (f"{reused:,} of {total:,} {what}" for what, (reused, total) in results.reused.items())
            print(f"Reused from the cache: {', '.join(shares)}.", file=sys.stderr)
        if self.out:  # first, since printing fails when a pipe is closed
            with one_writer(self.out):
                report.write_run(results, self.out)
                if self.plots:
                    report.save_plots(results, self.out / "plots", (), self.plots, self.at or ())
        if self.json:  # in ASCII, which any terminal takes
            print(json.dumps(json.loads(results.to_json()), indent=2))
        else:
            report.print_results(results, self.table)
        sys.stdout.flush()
        if self.out:
            print(printable(f"Scores, results.json and report.html are in {self.out}"), file=sys.stderr)
        for row in results.rows:
            for name in (metric.name for metric in results.shown if metric.name in row.failed):
                raise PluginError(f"{row.system}: {row.undefined[name]}")
