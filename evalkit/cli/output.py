"""The options and the last step of every command that gives results."""

import json
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from evalkit.cli.arguments import AtFa, AtScore, Json, Names, Seed
from evalkit.errors import InputError, PluginError
from evalkit.text import printable

if TYPE_CHECKING:
    from evalkit.analysis import Results

WORSE = 3
"""The exit status of a failed gate."""

Metrics = Annotated[Names, typer.Option(metavar="NAME", help="Show this metric instead of the usual ones.")]
By = Annotated[
    Names, typer.Option(metavar="COLUMN", help="Break down by it. A,B gives each; repeating crosses; A:5:10 bins.")
]
Resamples = Annotated[int, typer.Option(metavar="N", help="Of the bootstrap; 0 gives no intervals.")]
TableStyle = Annotated[str, typer.Option(metavar="STYLE", help="rich, full, markdown, latex, paper or csv.")]
Plots = Annotated[str | None, typer.Option(metavar="png|svg|pdf", help="Write plots to OUT/plots.")]
At = Annotated[Names, typer.Option(metavar="V1,V2", help="Plot the curves of these swept values.")]


@dataclass(frozen=True)
class Request:
    """What to measure, and how to show it."""

    metric: Metrics = None
    by: By = None
    baseline: Annotated[
        str | None, typer.Option(metavar="SYSTEM", help="Or a sweep point, KEY=VALUE; else the first.")
    ] = None
    at_fa: AtFa = None
    threshold: AtScore = None
    fail_if_worse: Annotated[bool, typer.Option("--fail-if-worse", help="Exit 3 on a significant regression.")] = False
    choose: Annotated[bool, typer.Option("--choose", help="Judge only the sweep point that is best on dev.")] = False
    resamples: Resamples = 1000
    seed: Seed = 0
    table: TableStyle = "rich"
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="The run folder, with report.html.")] = None
    plots: Plots = None
    at: At = None
    json: Json = False

    def arguments(self) -> dict[str, Any]:
        """For `evaluate`. A wrong option is refused here, so ask for them before any work is done."""
        from evalkit import analysis, report

        questions = analysis.Questions(
            metrics=self.metric or (),
            by=self.by or (),
            baseline=self.baseline,
            resamples=self.resamples,
            seed=self.seed,
            at_fa=self.at_fa,
            threshold=self.threshold,
            gate=self.fail_if_worse,
            choose=self.choose,
        )
        report.check_style(self.table)
        if self.out:
            report.check_out(self.out)
        if self.plots:
            report.check_plots((), self.plots)
            if not self.out:
                raise InputError("--plots needs a folder to write to. Add --out DIR.")
        elif self.at:
            raise InputError("--at chooses the curves of plots. Add --plots png.")
        return dict(vars(questions))

    def show(self, results: Results, kinds: Sequence[str] = ()) -> None:
        """`kinds` are the plots to write, if not all."""
        from evalkit import report
        from evalkit.report.decisions import gate_sentence
        from evalkit.runs.staging import one_writer

        if results.reused:
            shares = (f"{reused:,} of {total:,} {what}" for what, (reused, total) in results.reused.items())
            print(f"Reused from the cache: {', '.join(shares)}.", file=sys.stderr)
        if self.out:  # first, since printing fails when a pipe is closed
            with one_writer(self.out):
                report.write_run(results, self.out)
                if self.plots:
                    report.save_plots(results, self.out / "plots", kinds, self.plots, self.at or ())
        if self.json:  # in ASCII, which any terminal takes
            print(json.dumps(json.loads(results.to_json()), indent=2))
        else:
            report.print_results(results, self.table)
        sys.stdout.flush()
        if self.out:
            print(printable(f"Scores, results.json and report.html are in {self.out}"), file=sys.stderr)
        for row in results.rows:
            for metric in results.shown:
                if metric.name in row.failed:
                    raise PluginError(f"{row.system}: {row.undefined[metric.name]}")
        if results.gate is not None and not results.gate.passed:
            if not results.gate.worse:
                raise InputError(gate_sentence(results))
            print(printable(gate_sentence(results)), file=sys.stderr)
            raise typer.Exit(WORSE)
