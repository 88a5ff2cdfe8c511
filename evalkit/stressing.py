"""`evalkit.robustness`: systems on a grid of degradations, each against its own clean figures."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import Field

from evalkit import report
from evalkit.analysis import Questions, Results, evaluate
from evalkit.analysis.results import CLEAN, GRID, KIND, LEVEL
from evalkit.chain.store import Progress, silent
from evalkit.engine.attempts import carry_out
from evalkit.engine.cache import Cache
from evalkit.engine.plan import Plan, Variant, make_variants
from evalkit.errors import InputError, suggest
from evalkit.options import Options, read_toml
from evalkit.protocol import Protocol
from evalkit.running import load_systems, make_plan, provenance
from evalkit.system import SystemSource

STANDARD = Path(__file__).with_name("grid.toml")


class _Kind(Options):
    vary: str
    levels: list[float | int | str] = Field(min_length=1)
    set: dict[str, Any] = Field(default_factory=dict)


class _Grid(Options):
    name: str
    kinds: dict[str, _Kind] = Field(min_length=1)

    def points(self, wanted: Sequence[str]) -> Iterator[tuple[dict[str, Any], dict[str, Any]]]:
        """Each point's name and settings, from the clean one on. A kind is chosen by the start of its name."""
        for start in wanted:
            if not any(name.startswith(start) for name in self.kinds):
                raise InputError(f"the grid has no kind called '{start}'. {suggest(start, self.kinds)}")
        yield {KIND: CLEAN}, {}
        for name, kind in self.kinds.items():
            if not wanted or name.startswith(tuple(wanted)):
                yield from (({KIND: name, LEVEL: level}, kind.set | {kind.vary: level}) for level in kind.levels)


def robustness(
    protocol: str | Path,
    systems: SystemSource | Sequence[SystemSource],
    *,
    out: str | Path | None = None,
    condition: str | None = None,
    grid: str | Path = STANDARD,
    kinds: Sequence[str] = (),
    data: Mapping[str, str | Path] | None = None,
    settings: Mapping[str, Any] | None = None,
    seed: int = 0,
    no_speech: str = "refuse",
    allow_commands: bool = False,
    metrics: Sequence[str] = (),
    resamples: int = 1000,
    cache: str | Path | None = None,
    jobs: int | None = None,
    progress: Progress = silent,
) -> Results:
    """Score systems on one condition, by default the last, with its tests degraded in each of the grid's ways.

    Each row's `sweep` has its kind and level, and each comparison is with the same system on clean audio.
    """
    questions = Questions(metrics=metrics, baseline=f"{KIND}={CLEAN}", resamples=resamples, seed=seed)
    chosen = _Grid.parse(read_toml(Path(grid)), str(grid))
    conditions = [condition] if condition else []
    clean = make_plan(
        protocol, systems, conditions, data, settings, seed=seed, no_speech=no_speech, allow_commands=allow_commands
    )
    judged = condition or _last_labelled(clean.protocol)
    files = load_systems(systems)
    variants: list[Variant] = []
    for point, changes in chosen.points(kinds):
        found = make_variants(clean.protocol, files, {**(settings or {}), **changes}, {}, [seed])
        variants += [_only(judged, variant, point, base) for variant, base in zip(found, clean.variants, strict=True)]
    order = [file.name for file in files]
    plan = Plan(clean.protocol, sorted(variants, key=lambda each: order.index(each.name)), clean.neutral_if_silent)
    if out is not None:
        report.check_out(out)

    scored, reused = carry_out(
        plan, lambda run: (run.scored(), run.store.reused), Cache(cache), jobs, progress=progress
    )
    usual = ["eer", "cllr"] if all(one.llrs is not None for one in scored) else ["eer"]
    questions = replace(questions, metrics=metrics or usual)
    results = evaluate(scored, plan.protocol.cost, provenance=provenance(plan) | {GRID: chosen.name}, **vars(questions))
    results = results.model_copy(update={"reused": reused})
    if out is not None:
        report.write_run(results, out)
    return results


def _last_labelled(protocol: Protocol) -> str:
    labelled = [name for name, condition in protocol.conditions.items() if len(condition.trials.judged)]
    if not labelled:
        raise InputError(f"{protocol.path}: no condition has labels, so there is nothing to measure.")
    return labelled[-1]


def _only(condition: str, variant: Variant, point: dict[str, Any], clean: Variant) -> Variant:
    """The table names each point, so the notes are those of the clean run."""
    return replace(variant, sweep=point, systems={condition: variant.systems[condition]}, notes=clean.notes)
