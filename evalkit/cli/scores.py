"""evalkit eval, compare and fuse: the commands that work on scores, with no audio."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from evalkit.cli.app import command
from evalkit.cli.arguments import Conditions, CostName, Reads
from evalkit.cli.output import Request
from evalkit.cli.parsing import meanings_of
from evalkit.errors import InputError
from evalkit.text import readable

if TYPE_CHECKING:
    from evalkit.trials.reading import Meanings

Files = list[Path] | None
HoldLlrs = Annotated[bool, typer.Option("--llr", help="The score files hold natural-log likelihood ratios.")]
LrScale = Annotated[
    str | None, typer.Option(metavar="ln|log10|linear", help="Of the likelihood ratios; implies --llr.")
]
ColumnName = Annotated[str | None, typer.Option(metavar="COLUMN", help="Its name or number, where it is not found.")]


@dataclass(frozen=True)
class Inputs:
    """Where the labels are, and what the files mean."""

    key: Annotated[Path | None, typer.Option(metavar="FILE", help="The labels, unless the scores have them.")] = None
    score_column: ColumnName = None
    label_column: ColumnName = None
    read: Reads = None

    def meanings(self, llr: bool = False, scale: str | None = None) -> Meanings:
        from evalkit.trials.reading import SCALES, UNKNOWN_SCALE, Meanings

        if scale not in (None, *SCALES):
            raise InputError(f"--lr-scale {scale}: choose one of {', '.join(SCALES)}.")
        labelled = "key" if self.key else "scores"
        columns = {"scores.columns.score": self.score_column, f"{labelled}.columns.label": self.label_column}
        given = {key: column for key, column in columns.items() if column}
        stated = meanings_of(self.read, ("scores", "key", "speakers"), given)
        return Meanings(**stated, scale=scale or (UNKNOWN_SCALE if llr else None))


@command
def eval_(
    inputs: Inputs,
    request: Request,
    scores: Annotated[Files, typer.Argument(metavar="SCORES...", help="A file per system.")] = None,
    targets: Annotated[Files, typer.Option(metavar="FILE", help="A file of target scores.")] = None,
    nontargets: Annotated[Files, typer.Option(metavar="FILE", help="Its non-target scores.")] = None,
    speakers: Annotated[Files, typer.Option(metavar="FILE", help="Lines of 'id speaker', or a table for --by.")] = None,
    cost: CostName = None,
    llr: HoldLlrs = False,
    lr_scale: LrScale = None,
) -> None:
    """Evaluate score files from any tool."""
    from evalkit.analysis import evaluate
    from evalkit.cost import Cost
    from evalkit.runs.outside import read_systems

    scores, targets, nontargets = scores or [], targets or [], nontargets or []
    if len(targets) != len(nontargets) or not (scores or targets):
        raise InputError("give score files, or a --nontargets file for each --targets file.")
    options = _options(request, *scores, *targets, *nontargets, inputs.key, *(speakers or ()))
    in_force = None if cost is None else Cost.of(cost)
    sources: list[Any] = [*scores, *zip(targets, nontargets, strict=True)]
    scored = read_systems(sources, inputs.key, speakers or (), inputs.meanings(llr, lr_scale))
    usual = Cost.of("asvspoof5" if scored[0].trials.countermeasure else "sre08")
    request.show(evaluate(scored, in_force or usual, **options))


@command
def compare(
    sources: Annotated[list[Path], typer.Argument(metavar="RUN_DIR|SCORES...", help="Run folders and score files.")],
    inputs: Inputs,
    request: Request,
    condition: Conditions = None,
    cost: CostName = None,
    llr: HoldLlrs = False,
    lr_scale: LrScale = None,
) -> None:
    """Put earlier runs and score files in one table."""
    from evalkit.analysis import evaluate
    from evalkit.cost import Cost
    from evalkit.runs.comparing import gather

    options = _options(request, *sources, inputs.key)
    chosen_cost = None if cost is None else Cost.of(cost)
    needs_dev = request.at_fa is not None or request.choose
    meanings = inputs.meanings(llr, lr_scale)
    scored, in_force = gather(sources, inputs.key, chosen_cost, condition or (), meanings, needs_dev)
    request.show(evaluate(scored, in_force, **options))


@command
def fuse(
    scores: Annotated[list[Path], typer.Argument(metavar="SCORES...", help="Development scores, a file per system.")],
    inputs: Inputs,
    request: Request,
    apply: Annotated[Files, typer.Option(metavar="FILE", help="Scores to apply to: one per system, in order.")] = None,
    apply_key: Annotated[Path | None, typer.Option(metavar="FILE", help="Their labels, to evaluate them too.")] = None,
    llrs: Annotated[Path | None, typer.Option(metavar="FILE", help="Write 'model test LLR' to this new file.")] = None,
    fuser: Annotated[str | None, typer.Option(metavar="NAME[:OPTION=VALUE,...]", help="Instead of the usual.")] = None,
    cost: CostName = None,
) -> None:
    """Calibrate one score file, or fuse several, into LLRs."""
    from evalkit.analysis import evaluate
    from evalkit.cost import Cost
    from evalkit.runs.fusing import fuse_files, write_llrs

    options = _options(request, *scores, inputs.key, *(apply or ()), apply_key)
    in_force = Cost.of(cost or "sre08")
    scored = fuse_files(scores, inputs.key, apply or (), apply_key, fuser, in_force, inputs.meanings())
    if llrs:
        write_llrs(scored[-1], llrs)
    elif not scored[-1].trials.judged:
        raise InputError("the applied scores have no labels, so give --llrs FILE to write them to, or --apply-key.")
    request = replace(request, table="full") if request.table == "rich" else request  # the weights are the point
    request.show(evaluate([one for one in scored if one.trials.judged], in_force, **options))


def _options(request: Request, *inputs: Path | None) -> dict[str, Any]:
    return request.arguments() | {"provenance": {"inputs": [readable(path) for path in inputs if path]}}
