"""`evalkit.case`: from a case's files and a protocol to its likelihood ratio."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from evalkit import report
from evalkit.analysis.case import Case, Propositions, Role, Setup
from evalkit.chain.store import Progress, silent
from evalkit.components.distributions import installed_versions
from evalkit.components.registry import describe, installed
from evalkit.engine.attempts import carry_out
from evalkit.engine.cache import Cache
from evalkit.engine.plan import Plan
from evalkit.errors import InputError, suggest
from evalkit.forensic.calibrating import is_usual, speakers_of
from evalkit.forensic.examining import Examination
from evalkit.forensic.exhibits import CaseFile, channel_name, require_distinct, sha256
from evalkit.forensic.matching import for_validation, only_condition
from evalkit.forensic.typed import StageSpec, command_line, make_stage, stage_text, value_text
from evalkit.protocol import Protocol
from evalkit.running import make_plan, provenance
from evalkit.runs.staging import check_writable
from evalkit.saved.verifier import Channel
from evalkit.system import System, SystemSource
from evalkit.text import readable

SAME_SPEAKER = "The speaker in the questioned recording is the known speaker."
DIFFERENT_SPEAKER = "The speaker in the questioned recording is another speaker from the relevant population."


def case(
    protocol: str | Path,
    system: SystemSource,
    known: str | Path | Sequence[str | Path],
    questioned: str | Path,
    *,
    out: str | Path | None = None,
    degrade_known: StageSpec | Sequence[StageSpec] = (),
    degrade_questioned: StageSpec | Sequence[StageSpec] = (),
    condition: str | None = None,
    where: Mapping[str, str | Sequence[str]] | None = None,
    partition: str | None = None,
    known_channel: Channel = None,
    questioned_channel: Channel = None,
    title: str = "",
    same_speaker: str = "",
    different_speaker: str = "",
    population: str = "",
    data: Mapping[str, str | Path] | None = None,
    settings: Mapping[str, Any] | None = None,
    seed: int = 0,
    allow_commands: bool = False,
    cache: str | Path | None = None,
    jobs: int | None = None,
    progress: Progress = silent,
) -> Case:
    """Validate a system under a case's conditions, and then give the case's likelihood ratio or the reasons for none.

    The degradations are audio stages, as tables or as text such as "noise:snr_db=10". They change the validation's
    recordings, never the case's. `where` keeps the recordings of the relevant population, as in {"gender": "f"}.
    Nothing but the cache is written unless `out` names a folder.
    """
    title, same_speaker, different_speaker, population = (
        " ".join(readable(text).split()) for text in (title, same_speaker, different_speaker, population)
    )
    paths = [Path(each) for each in _listed(known)]
    if not paths:
        raise InputError("give at least one recording of the known speaker.")
    if out is not None:
        check_writable(Path(out))
    specs: dict[Role, list[StageSpec]] = {"known": _listed(degrade_known), "questioned": _listed(degrade_questioned)}
    stages = {role: [make_stage(spec, f"--degrade-{role}") for spec in own] for role, own in specs.items()}
    filters = {column: list(map(str, _listed(values))) for column, values in (where or {}).items()}
    files = [CaseFile.read("known", path, known_channel) for path in paths]
    files.append(CaseFile.read("questioned", Path(questioned), questioned_channel))
    require_distinct(files)

    conditions = [condition] if condition else []
    plan = make_plan(protocol, system, conditions, data, settings, seed=seed, allow_commands=allow_commands)
    validating = for_validation(plan.protocol, condition, filters)
    # A band that one of the case's files lacks can say nothing, so nothing is trained or validated on it.
    rate = min(validating.sample_rate, *(file.sound.sample_rate for file in files))
    validating = replace(validating, sample_rate=rate)
    chosen = plan.variants[0].systems[only_condition(validating).name]
    _require_usable(validating, chosen, partition)

    examination = Examination(validating, chosen, files, stages, partition, seed)
    nothing_yet = Plan(validating, [], neutral_if_silent=True)  # what to score depends on what the survey finds
    findings = carry_out(nothing_yet, lambda run: examination.examine(run.store), Cache(cache), jobs, progress=progress)
    flags: dict[str, Sequence[Any]] = {
        "-s": [system if isinstance(system, str | Path) else f"{chosen.name}.toml"],
        "--known": paths,
        "--questioned": [questioned],
        "--known-channel": [channel_name(known_channel)],
        "--questioned-channel": [channel_name(questioned_channel)],
        **{f"--degrade-{role}": list(map(stage_text, own)) for role, own in specs.items()},
        "--condition": [examination.condition],
        "--where": [f"{column}={','.join(values)}" for column, values in filters.items()],
        "--partition": [partition or ""],
        "--title": [title],
        "--same-speaker": [same_speaker],
        "--different-speaker": [different_speaker],
        "--population": [population],
        "--data": [f"{corpus}={folder}" for corpus, folder in (data or {}).items()],
        "--set": [f"{key}={value_text(value)}" for key, value in (settings or {}).items()],
        "--plugin": installed().plugin_files,
        "--allow-commands": [None] if allow_commands else [],
        "--seed": [str(seed)],
        "--out": [out or "case"],
    }
    found = Case(
        title=title,
        propositions=Propositions(
            same_speaker=same_speaker or SAME_SPEAKER,
            different_speaker=different_speaker or DIFFERENT_SPEAKER,
            population=population,
        ),
        exhibits=[file.exhibit for file in files],
        setup=Setup(
            system=chosen.name,
            options=chosen.options() | ({"fuser": "logistic regression"} if is_usual(chosen.fuser) else {}),
            protocol=validating.name,
            description=validating.description,
            condition=examination.condition,
            where=filters,
            sample_rate=rate,
            degradations={role: list(map(describe, own)) for role, own in stages.items()},
            partition_column=validating.partition,
        ),
        provenance=_provenance(examination.plan(validating, examination.degraded_system)),
        command=command_line(protocol, flags),
        **findings,
    )
    if out is not None:
        report.write_case(found, out)
    return found


def _listed(items: Any) -> list[Any]:
    return list(items) if isinstance(items, Sequence) and not isinstance(items, str) else [items]


def _provenance(plan: Plan) -> dict[str, Any]:
    """A run's, with what a model's or a degradation's name does not tell: its files' hashes, and its libraries."""
    found: dict[str, Any] = provenance(plan) | {"files": {}}
    for component in plan.components():
        found["versions"] |= installed_versions(component.libraries)
        found["files"] |= {readable(path): sha256(path) for path in map(Path, component.files()) if path.is_file()}
    return found


def _require_usable(protocol: Protocol, system: System, partition: str | None) -> None:
    """All that can be refused before the protocol's audio is read."""
    for chain in system.chains:
        if chain.features is None or not chain.features.reads_audio:
            raise InputError(f"{chain.name} reads stored features or vectors, so it cannot hear a case's files.")
        if chain.degraded:
            raise InputError(
                f"{chain.name} would degrade the case's own files. Use --degrade-known or --degrade-questioned instead."
            )
    condition = only_condition(protocol)
    if condition.text_dependent:
        raise InputError(f"the condition '{condition.name}' is text-dependent, so its classes are not a case's two.")
    if not condition.problems:  # they are reported with the protocol's others
        speakers_of(condition.trials, condition.name)
    if partition is not None:
        if protocol.partition is None:
            raise InputError(f"--partition: {protocol.path} has no partition. To choose a population, use --where.")
        values = set(protocol.recordings[protocol.partition].gather(condition.rows).drop_nulls())
        if partition not in values:
            raise InputError(f"--partition: no trial has the {protocol.partition} '{partition}'. {suggest('', values)}")
