"""`evalkit.export`: trains a system as a run does, and saves it."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from evalkit.chain import saving
from evalkit.chain.store import Progress, silent
from evalkit.components import Arrays
from evalkit.components.registry import describe
from evalkit.engine.attempts import carry_out
from evalkit.engine.cache import Cache
from evalkit.engine.plan import Plan
from evalkit.engine.runner import Runner
from evalkit.errors import InputError
from evalkit.protocol.model import union
from evalkit.running import make_plan, provenance
from evalkit.saved import container, guards, requirements
from evalkit.saved.durations import ByDuration
from evalkit.saved.verifier import SYSTEM, Verifier
from evalkit.system import SystemSource


def export(
    protocol: str | Path,
    system: SystemSource,
    out: str | Path,
    *,
    condition: str | None = None,
    data: Mapping[str, str | Path] | None = None,
    settings: Mapping[str, Any] | None = None,
    seed: int = 0,
    no_speech: str = "refuse",
    allow_commands: bool = False,
    replace: bool = False,
    cache: str | Path | None = None,
    jobs: int | None = None,
    progress: Progress = silent,
) -> Verifier:
    """Save a system as it is trained and calibrated for one condition, and return it ready for use.

    By default that is the first condition with `calibrate_on`. One without it is calibrated on its own trials.
    """
    container.require_free(Path(out), replace)
    conditions = [condition] if condition else []
    plan = make_plan(
        protocol, [system], conditions, data, settings, seed=seed, no_speech=no_speech, allow_commands=allow_commands
    )
    plan, name = _narrowed(plan, condition)
    for chain, _, _ in plan.chains():
        if chain.features is None or not chain.features.reads_audio:
            raise InputError(f"{chain.name} reads stored features or vectors, so it cannot be used on new audio.")
        if chain.degraded:
            raise InputError(f"{chain.name} would degrade new recordings too. Export it without the degradations.")
    description, arrays = carry_out(plan, partial(_pack, name), Cache(cache), jobs, progress=progress)
    container.write(Path(out), SYSTEM, description, arrays, replace)
    return Verifier(out)


def _narrowed(plan: Plan, name: str | None) -> tuple[Plan, str]:
    """The plan for one condition and the one that calibrates it."""
    conditions = plan.protocol.conditions
    chosen = conditions[name] if name else max(conditions.values(), key=lambda each: each.calibrate_on is not None)
    source = conditions[chosen.calibrate_on or chosen.name]
    kept = {source.name: replace(source, calibrate_on=None)} | {chosen.name: chosen}
    variant = replace(plan.variants[0], systems={chosen.name: plan.variants[0].systems[chosen.name]})
    return replace(plan, protocol=replace(plan.protocol, conditions=kept), variants=[variant]), chosen.name


def _pack(name: str, runner: Runner) -> tuple[dict[str, Any], Arrays]:
    protocol = runner.protocol
    variant = runner.plan.variants[0]
    condition, system = protocol.conditions[name], variant.systems[name]
    source = protocol.conditions[condition.calibrate_on or name]
    durations, arrays = ByDuration.fit(runner, system, source.name, variant.seed).save()
    parts = []
    for number, chain in enumerate(system.chains):
        feed = runner.feed(chain, condition, variant.seed)
        by_partition = []
        for place, partition in enumerate([None] if feed.partitions is None else sorted(set(feed.partitions))):
            trained = saving.for_new_audio(runner.train(feed, partition))
            description, own = saving.save(trained, chain.sample_rate(protocol.sample_rate), variant.seed)
            needed = requirements.record([*trained.chain.components(), system.fuser], runner.store)
            by_partition.append({"partition": partition, **description, **needed})
            arrays |= saving.nest(f"{number}/{place}", own)
        parts.append(by_partition)
    partitions = sorted({each["partition"] for part in parts for each in part} - {None})
    roles = {role for chain in system.chains for role in chain.roles()}
    rows = union(source.rows, *protocol.used_sets(roles).values())
    traits, judge = guards.learn(protocol, rows, partitions, runner.store.executor)
    origin = provenance(runner.plan)
    description = {
        "name": system.name,
        "fused": system.fused,
        "fuser": describe(system.fuser),
        "parts": parts,
        "partition_column": protocol.partition,
        "cost": protocol.cost.model_dump(mode="json"),
        "calibrated_on": source.name,
        "traits": traits,
        "provenance": {key: origin[key] for key in ("protocol", "description", "seeds", "kernels", "versions")},
    }
    return description | durations, arrays | saving.nest("judge", judge)
