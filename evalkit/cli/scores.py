"""evalkit eval, compare and fuse: the commands that work on scores, with no audio."""

from pathlib import Path
from typing import Annotated, Any

import typer

from evalkit.cli.arguments import Names, command
from evalkit.cli.output import Request
from evalkit.errors import InputError
from evalkit.text import readable

_COST_HELP = "A preset such as sre08, evalita or voxsrc, or p_target=P,c_miss=C,c_fa=C[,normalize=true]."
Files = list[Path] | None
KeyFile = Annotated[Path | None, typer.Option(metavar="FILE", help="The trials' labels, unless the scores have them.")]
CostName = Annotated[str, typer.Option(metavar="NAME", help=_COST_HELP)]
Llr = Annotated[bool, typer.Option("--llr", help="The score files hold natural-log likelihood ratios.")]
LrScale = Annotated[
    str | None, typer.Option(metavar="ln|log10|linear", help="Of the likelihood ratios; implies --llr.")
]
ColumnName = Annotated[str | None, typer.Option(metavar="COLUMN", help="Its name or number, where it is not found.")]


@command
def eval_(
    request: Request,
    scores: Annotated[Files, typer.Argument(metavar="SCORES...", help="A file per system.")] = None,
    key: KeyFile = None,
    targets: Annotated[Files, typer.Option(metavar="FILE", help="A file of target scores.")] = None,
    nontargets: Annotated[Files, typer.Option(metavar="FILE", help="Its non-target scores.")] = None,
    speakers: Annotated[Path | None, typer.Option(metavar="FILE", help="Lines of 'id speaker', for intervals.")] = None,
    score_column: ColumnName = None,
    label_column: ColumnName = None,
    cost: CostName = "sre08",
    llr: Llr = False,
    lr_scale: LrScale = None,
) -> None:
    """Evaluate score files from any tool."""
    from evalkit.analysis import evaluate
    from evalkit.cost import Cost
    from evalkit.runs.outside import read_systems
    from evalkit.trials.columns import Columns

    scores, targets, nontargets = scores or [], targets or [], nontargets or []
    if len(targets) != len(nontargets) or not (scores or targets):
        raise InputError("give score files, or a --nontargets file for each --targets file.")
    options, in_force = _options(request, *scores, *targets, *nontargets, key, speakers), Cost.of(cost)
    sources: list[Any] = [*scores, *zip(targets, nontargets, strict=True)]
    scored = read_systems(sources, key, speakers, Columns(score_column, label_column, _scale(llr, lr_scale)))
    request.show(evaluate(scored, in_force, **options))


@command
def compare(
    sources: Annotated[list[Path], typer.Argument(metavar="RUN_DIR|SCORES...", help="Run folders and score files.")],
    request: Request,
    key: KeyFile = None,
    condition: Annotated[Names, typer.Option(metavar="NAME", help="Only this one of the runs'.")] = None,
    score_column: ColumnName = None,
    label_column: ColumnName = None,
    cost: Annotated[str | None, typer.Option(metavar="NAME", help=f"{_COST_HELP} By default, the runs'.")] = None,
    llr: Llr = False,
    lr_scale: LrScale = None,
) -> None:
    """Put earlier runs and score files in one table."""
    from evalkit.analysis import evaluate
    from evalkit.cost import Cost
    from evalkit.runs.comparing import gather
    from evalkit.trials.columns import Columns

    options, chosen_cost = _options(request, *sources, key), None if cost is None else Cost.of(cost)
    columns = Columns(score_column, label_column, _scale(llr, lr_scale))
    scored, in_force = gather(sources, key, chosen_cost, condition or (), columns)
    request.show(evaluate(scored, in_force, **options))


@command
def fuse(
    scores: Annotated[list[Path], typer.Argument(metavar="SCORES...", help="Development scores, a file per system.")],
    request: Request,
    key: KeyFile = None,
    apply: Annotated[Files, typer.Option(metavar="FILE", help="Scores to apply to: one per system, in order.")] = None,
    apply_key: Annotated[Path | None, typer.Option(metavar="FILE", help="Their labels, to evaluate them too.")] = None,
    llrs: Annotated[Path | None, typer.Option(metavar="FILE", help="Write 'model test LLR' to this new file.")] = None,
    fuser: Annotated[str | None, typer.Option(metavar="NAME[:OPTION=VALUE,...]", help="Instead of the usual.")] = None,
    score_column: ColumnName = None,
    label_column: ColumnName = None,
    cost: CostName = "sre08",
) -> None:
    """Calibrate one score file, or fuse several, into LLRs."""
    from evalkit.analysis import evaluate
    from evalkit.cost import Cost
    from evalkit.runs.fusing import fuse_files, write_llrs
    from evalkit.trials.columns import Columns

    options, in_force = _options(request, *scores, key, *(apply or ()), apply_key), Cost.of(cost)
    scored = fuse_files(scores, key, apply or (), apply_key, fuser, in_force, Columns(score_column, label_column))
    if llrs:
        write_llrs(scored[-1], llrs)
    elif not scored[-1].trials.judged:
        raise InputError("the applied scores have no labels, so give --llrs FILE to write them to, or --apply-key.")
    request.show(evaluate([one for one in scored if one.trials.judged], in_force, **options))


def _options(request: Request, *inputs: Path | None) -> dict[str, Any]:
    return request.arguments() | {"provenance": {"inputs": [readable(path) for path in inputs if path]}}


def _scale(llr: bool, stated: str | None) -> str | None:
    from evalkit.trials.columns import SCALES, UNSTATED

    if stated not in (None, *SCALES):
        raise InputError(f"--lr-scale {stated}: choose one of {', '.join(SCALES)}.")
    return stated or (UNSTATED if llr else None)
