"""evalkit eval, compare and fuse: the commands that work on scores, with no audio."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from evalkit.cli.arguments import PluginFiles, load_plugins
from evalkit.cli.output import Baseline, By, Json, Metrics, Output, Plots, Resamples, Style
from evalkit.errors import InputError

if TYPE_CHECKING:
    from evalkit.analysis import Scored
    from evalkit.cost import Cost

commands = typer.Typer()

_COST_HELP = "A preset such as sre08, evalita or voxsrc, or p_target=P,c_miss=C,c_fa=C[,normalize=true]."
KeyFile = Annotated[Path | None, typer.Option(metavar="FILE", help="The trials' labels, unless the scores have them.")]
CostName = Annotated[str, typer.Option(metavar="NAME", help=_COST_HELP)]
Llr = Annotated[bool, typer.Option("--llr", help="The score files hold natural-log likelihood ratios.")]
Column = Annotated[str | None, typer.Option(metavar="COLUMN", help="Its name or number, where it is not found.")]
Seed = Annotated[int, typer.Option(min=0, metavar="N", help="Of the bootstrap.")]
Out = Annotated[Path | None, typer.Option(metavar="DIR", help="Also write a run folder, with report.html.")]


@dataclass(frozen=True)
class Request:
    """What to measure and how to show it. A wrong option is refused before any file is read."""

    metrics: list[str] | None
    by: list[str] | None
    baseline: str | None
    resamples: int
    seed: int
    output: Output

    def __post_init__(self) -> None:
        from evalkit import analysis

        analysis.check_request([], self.metrics or (), resamples=self.resamples)

    def show(self, scored: Sequence["Scored"], cost: "Cost", inputs: Sequence[Path | None]) -> None:
        from evalkit import analysis

        results = analysis.evaluate(
            scored,
            cost,
            metrics=self.metrics or (),
            by=self.by or (),
            baseline=self.baseline,
            resamples=self.resamples,
            seed=self.seed,
            provenance={"inputs": [str(path) for path in inputs if path]},
        )
        self.output.show(results)


@commands.command("eval")
def evaluate(
    scores: Annotated[list[Path] | None, typer.Argument(metavar="SCORES...", help="A file per system.")] = None,
    key: KeyFile = None,
    targets: Annotated[list[Path] | None, typer.Option(metavar="FILE", help="A file of target scores.")] = None,
    nontargets: Annotated[list[Path] | None, typer.Option(metavar="FILE", help="Its non-target scores.")] = None,
    speakers: Annotated[Path | None, typer.Option(metavar="FILE", help="Lines of 'id speaker', for intervals.")] = None,
    score_column: Column = None,
    label_column: Column = None,
    cost: CostName = "sre08",
    llr: Llr = False,
    metric: Metrics = None,
    by: By = None,
    baseline: Baseline = None,
    resamples: Resamples = 1000,
    seed: Seed = 0,
    table: Style = "rich",
    out: Out = None,
    plots: Plots = None,
    json: Json = False,
    plugin: PluginFiles = None,
) -> None:
    """Evaluate score files from any tool."""
    from evalkit.cost import Cost
    from evalkit.runs.outside import read_scores
    from evalkit.trials.columns import Columns

    scores, targets, nontargets = scores or [], targets or [], nontargets or []
    if len(targets) != len(nontargets) or not (scores or targets):
        raise InputError("give score files, or a --nontargets file for each --targets file.")
    load_plugins(plugin)
    request = Request(metric, by, baseline, resamples, seed, Output(table, out, plots, json))
    in_force = Cost.named(cost)
    scored = read_scores(
        scores,
        key,
        pairs=list(zip(targets, nontargets, strict=True)),
        llr=llr,
        speakers=speakers,
        columns=Columns(score_column, label_column),
    )
    request.show(scored, in_force, [*scores, *targets, *nontargets, key, speakers])


@commands.command()
def compare(
    sources: Annotated[list[Path], typer.Argument(metavar="RUN_DIR|SCORES...", help="Run folders and score files.")],
    key: KeyFile = None,
    condition: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Only this one of the runs'.")] = None,
    score_column: Column = None,
    label_column: Column = None,
    cost: Annotated[str | None, typer.Option(metavar="NAME", help=f"{_COST_HELP} By default, the runs'.")] = None,
    llr: Llr = False,
    metric: Metrics = None,
    by: By = None,
    baseline: Baseline = None,
    resamples: Resamples = 1000,
    seed: Seed = 0,
    table: Style = "rich",
    out: Out = None,
    plots: Plots = None,
    json: Json = False,
    plugin: PluginFiles = None,
) -> None:
    """Put earlier runs and score files in one table."""
    from evalkit.cost import Cost
    from evalkit.runs.comparing import gather
    from evalkit.trials.columns import Columns

    load_plugins(plugin)
    request = Request(metric, by, baseline, resamples, seed, Output(table, out, plots, json))
    scored, in_force = gather(
        sources,
        key=key,
        cost=None if cost is None else Cost.named(cost),
        conditions=condition or (),
        llr=llr,
        columns=Columns(score_column, label_column),
    )
    request.show(scored, in_force, [*sources, key])


@commands.command()
def fuse(
    scores: Annotated[list[Path], typer.Argument(metavar="SCORES...", help="Development scores, a file per system.")],
    key: KeyFile = None,
    apply: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help="Scores to apply the weights to: one per system, in order."),
    ] = None,
    apply_key: Annotated[Path | None, typer.Option(metavar="FILE", help="Their labels, to evaluate them too.")] = None,
    llrs: Annotated[Path | None, typer.Option(metavar="FILE", help="Write 'model test LLR' to this new file.")] = None,
    fuser: Annotated[str | None, typer.Option(metavar="NAME[:OPTION=VALUE,...]", help="Instead of the usual.")] = None,
    score_column: Column = None,
    label_column: Column = None,
    cost: CostName = "sre08",
    metric: Metrics = None,
    by: By = None,
    baseline: Baseline = None,
    resamples: Resamples = 1000,
    seed: Seed = 0,
    table: Style = "rich",
    out: Out = None,
    plots: Plots = None,
    json: Json = False,
    plugin: PluginFiles = None,
) -> None:
    """Calibrate one score file, or fuse several, into LLRs."""
    from evalkit.cost import Cost
    from evalkit.runs.fusing import fuse_files
    from evalkit.trials.columns import Columns

    load_plugins(plugin)
    request = Request(metric, by, baseline, resamples, seed, Output(table, out, plots, json))
    in_force = Cost.named(cost)
    columns = Columns(score_column, label_column)
    fusion = fuse_files(scores, key, in_force, apply_to=apply or (), apply_key=apply_key, fuser=fuser, columns=columns)
    if llrs:
        fusion.write(llrs)
    elif not fusion.trials.is_judged.any():
        raise InputError("the applied scores have no labels, so give --llrs FILE to write them to, or --apply-key.")
    request.show(fusion.scored, in_force, [*scores, key, *(apply or ()), apply_key])
