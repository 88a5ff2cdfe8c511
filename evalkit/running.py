"""`evalkit.run`: from a protocol and systems to results."""

import platform
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from evalkit import kernels
from evalkit.analysis import Questions, Results, evaluate
from evalkit.analysis.paired import point_names
from evalkit.analysis.sweep_choice import NOTHING_TO_CHOOSE
from evalkit.chain.store import Progress, silent
from evalkit.components.parallel import with_threads
from evalkit.components.registry import installed
from evalkit.cost import Cost
from evalkit.engine.attempts import carry_out
from evalkit.engine.cache import Cache
from evalkit.engine.keys import versions
from evalkit.engine.plan import Plan, make_variants
from evalkit.errors import InputError
from evalkit.protocol import load_protocol
from evalkit.system import SystemFile, SystemSource
from evalkit.text import readable
from evalkit.trials import NONTARGET, SECONDS


def run(
    protocol: str | Path,
    systems: SystemSource | Sequence[SystemSource],
    *,
    out: str | Path | None = None,
    conditions: Sequence[str] = (),
    data: Mapping[str, str | Path] | None = None,
    settings: Mapping[str, Any] | None = None,
    sweep: Mapping[str, Sequence[Any]] | None = None,
    seed: int = 0,
    repeats: int = 1,
    no_speech: Literal["refuse", "neutral"] = "refuse",
    allow_commands: bool = False,
    cost: Cost | str | Mapping[str, Any] | None = None,
    metrics: Sequence[str] = (),
    by: Sequence[str] = (),
    baseline: str | None = None,
    resamples: int = 1000,
    at_fa: float | None = None,
    threshold: float | None = None,
    gate: bool = False,
    choose: bool = False,
    cache: str | Path | None = None,
    jobs: int | None = None,
    scheduler: Any = None,
    progress: Progress = silent,
) -> Results:
    """Score systems on a protocol, and compare them.

    The protocol and each system are a built-in name or a file; a system may also be a dict with a system file's
    keys. `settings` and `sweep` take keys such as "ubm.components". `scheduler` is a Dask address or client.
    Nothing but the cache is written unless `out` names a run folder.
    """
    plan = make_plan(protocol, systems, conditions, data, settings, sweep, seed, repeats, no_speech, allow_commands)
    if cost is not None:  # before any work, since calibration serves its prior
        plan = replace(plan, protocol=replace(plan.protocol, cost=Cost.of(cost)))
    questions = Questions(
        metrics=metrics,
        by=by,
        baseline=baseline,
        resamples=resamples,
        seed=seed,
        at_fa=at_fa,
        threshold=threshold,
        gate=gate,
        choose=choose,
    )
    _require_answerable(questions, plan)
    if out is not None:
        from evalkit import report

        report.check_out(out)
    scored, reused = carry_out(
        plan, lambda runner: (runner.scored(), runner.store.reused), Cache(cache), jobs, scheduler, progress
    )
    with with_threads(jobs):
        results = evaluate(scored, plan.protocol.cost, provenance=provenance(plan), **vars(questions))
        results = results.model_copy(update={"reused": reused})
        if out is not None:
            report.write_run(results, out)
    return results


def _require_answerable(questions: Questions, plan: Plan) -> None:
    """Refuse before the work what the evaluation would refuse after it."""
    conditions = plan.protocol.conditions.values()
    questions.require_known([name for each in plan.variants for name in (each.name, *point_names(dict(each.sweep)))])
    lists = [condition.trials for condition in conditions]
    if any(chain.features for chain, _, _ in plan.chains()):  # the seconds of speech are not known yet
        lists = [each.with_column(SECONDS, np.zeros(len(each.models)), np.zeros(len(each.tests))) for each in lists]
    questions.require_columns(lists)
    for condition in conditions:
        if condition.calibrate_on is None and len(condition.trials.judged):
            questions.require_nontargets(condition.trials.count(NONTARGET), condition.name)
    swept = any(variant.sweep for variant in plan.variants)
    if questions.choose and not (swept and any(condition.calibrate_on for condition in conditions)):
        raise InputError(NOTHING_TO_CHOOSE)


def make_plan(
    protocol: str | Path,
    systems: SystemSource | Sequence[SystemSource],
    conditions: Sequence[str] = (),
    data: Mapping[str, str | Path] | None = None,
    settings: Mapping[str, Any] | None = None,
    sweep: Mapping[str, Sequence[Any]] | None = None,
    seed: int = 0,
    repeats: int = 1,
    no_speech: str = "refuse",
    allow_commands: bool = False,
) -> Plan:
    """Read and validate the protocol and the systems. No audio is read."""
    if seed < 0:
        raise InputError(f"the seed must be 0 or more, not {seed}.")
    if no_speech not in ("refuse", "neutral"):
        raise InputError(f"no_speech must be 'refuse' or 'neutral', not '{no_speech}'.")
    files = load_systems(systems)
    folders = {name: Path(folder) for name, folder in (data or {}).items()}
    loaded = load_protocol(protocol, data=folders, conditions=conditions, allow_commands=allow_commands)
    points = {key: list(values) for key, values in (sweep or {}).items()}
    variants = make_variants(loaded, files, settings or {}, points, range(seed, seed + repeats))
    return Plan(loaded, variants, no_speech == "neutral")


def load_systems(systems: SystemSource | Sequence[SystemSource]) -> list[SystemFile]:
    sources = [systems] if isinstance(systems, str | Path | Mapping) or callable(systems) else systems
    return [SystemFile.load(source, name=f"system {number}") for number, source in enumerate(sources, 1)]


def provenance(plan: Plan) -> dict[str, Any]:
    protocol = plan.protocol
    origins = {installed().entry_of(component).origin for component in plan.components()}
    return {
        "protocol": protocol.name,
        "description": protocol.description,
        "protocol file": readable(protocol.path),
        "seeds": sorted({variant.seed for variant in plan.variants}),
        "plugins": sorted(map(readable, origins)),
        "kernels": kernels.instruction_set(),
        "versions": {"python": platform.python_version(), **versions()},
    }
