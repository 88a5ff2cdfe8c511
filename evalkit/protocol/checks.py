"""What makes a protocol unsound, all found in one pass."""

from collections.abc import Collection, Iterable, Iterator, Mapping

import numpy as np
import polars as pl
from numpy.typing import NDArray

from evalkit.components import Array, Rows
from evalkit.errors import InputError, first_few
from evalkit.hashing import HashFiles
from evalkit.protocol.model import Condition, Protocol, union
from evalkit.protocol.overlap import Overlaps
from evalkit.protocol.schema import Count
from evalkit.trials import NONTARGET, checks


def require_sound(protocol: Protocol, *, roles: Collection[str] | None, digests: HashFiles | None) -> list[str]:
    """Raise one InputError with every problem, or return notes for the report. No audio is opened.

    `roles` are the data roles in use; None is all. `digests` gives the content hash of each path, or None for a
    missing or unreadable file; it is itself None when no file will be read.
    """
    problems, notes = find_problems(protocol, roles, digests)
    refuse(str(protocol.path), problems)
    return notes


def refuse(where: str, problems: Iterable[str]) -> None:
    distinct = list(dict.fromkeys(problems))
    if len(distinct) == 1:
        raise InputError(distinct[0])
    if distinct:
        raise InputError(f"{where} has {len(distinct)} problems:" + "".join(f"\n- {each}" for each in distinct))


def used_sets(protocol: Protocol, roles: Collection[str] | None) -> dict[str, Rows]:
    names = {name for condition in protocol.conditions.values() for name in condition.set_names(roles)}
    return {name: rows for name, rows in protocol.sets.items() if name in names}


def used_rows(protocol: Protocol, roles: Collection[str] | None) -> Rows:
    parts = [*used_sets(protocol, roles).values(), *(condition.rows for condition in protocol.conditions.values())]
    return union(*parts)


def find_problems(
    protocol: Protocol, roles: Collection[str] | None, digests: HashFiles | None
) -> tuple[list[str], list[str]]:
    """Problems, and notes."""
    problems: list[str] = []
    notes = list(protocol.notes)
    sets, rows = used_sets(protocol, roles), used_rows(protocol, roles)
    rows = rows[protocol.recordings["corpus"].gather(rows).is_not_null().to_numpy()]  # not the unknown ids
    for condition in protocol.conditions.values():
        problems += condition.problems
    for name, members in sets.items():
        problems += protocol.set_problems.get(name, ())
        if unknown := protocol.recordings["speaker"].gather(members).null_count():
            notes.append(
                f"{unknown:,} recording(s) of set '{name}' have no speaker, so a shared speaker would go unseen."
            )
    if faults := [protocol.faults[row] for row in sorted(protocol.faults.keys() & rows.tolist())]:
        problems.append(first_few(faults, separator=" "))
    hashes: dict[str, str | None] = {}
    if digests is not None:
        paths = protocol.audio[rows].filter(~pl.col("command"))["path"].drop_nulls().unique(maintain_order=True)
        hashes = dict(zip(names := paths.to_list(), digests(names), strict=True))
        problems += _audio_problems(protocol, rows, hashes)
    if (
        protocol.partition
        and (unplaced := protocol.recordings[rows].filter(pl.col(protocol.partition).is_null())).height
    ):
        problems.append(
            f"{len(unplaced):,} recording(s) have no {protocol.partition}, which is the protocol's partition: "
            f"{first_few(unplaced['id'])}. Fill it in, or remove `partition`."
        )

    for condition in protocol.conditions.values():
        problems += _trial_problems(protocol, condition)
        problems += _partition_problems(protocol, condition, roles)
    leaks, allowed = find_leaks(protocol, roles, Overlaps.of_files(protocol, rows, hashes))
    return problems + leaks, [*notes, *allowed, *_unchecked(protocol, roles)]


def find_copies(protocol: Protocol, roles: Collection[str] | None, fingerprints: Array) -> tuple[list[str], list[str]]:
    """The leaks that only decoded samples show. `fingerprints` has a number for each recording, or 0."""
    known = fingerprints[fingerprints != 0]
    if len(np.unique(known)) == len(known):
        return [], []
    return find_leaks(protocol, roles, Overlaps.of_sounds(protocol, fingerprints))


def find_leaks(protocol: Protocol, roles: Collection[str] | None, overlaps: Overlaps) -> tuple[list[str], list[str]]:
    """Those that are refused, and those that the protocol allows."""
    problems: list[str] = []
    notes, sets = [], used_sets(protocol, roles)
    leaks: dict[tuple[str, str, str], list[str]] = {}
    for condition in protocol.conditions.values():
        if len(reused := overlaps.tests_in_enrolment(condition)):
            other = protocol.recordings["id"][reused["other"][0]]
            remedy = f"The first overlaps recording '{other}'. Test on other audio."
            cause = "test a model on its own enrolment audio"
            problems += checks.fault(condition.trials, reused["trial"].to_numpy(), cause, remedy)
        others = [("set", name, sets[name]) for name in condition.set_names(roles) if name in sets]
        if (other := condition.calibrate_on) is not None:
            others.append(("calibration condition", other, protocol.conditions[other].rows))
        for kind, name, members in others:
            if shared := _shared(protocol, condition.rows, members, overlaps):
                allowed = "allowed" if name in condition.allow_leakage else ""
                leaks.setdefault((f"{kind} '{name}' shares {shared}", name, allowed), []).append(condition.name)
    for (leak, name, allowed), conditions in leaks.items():
        text = f"{leak} with condition(s) {first_few(conditions, 12)}"
        if allowed:
            notes.append(f"Leakage that the protocol allows, and that flatters results: {text}.")
        else:
            problems.append(f'leakage: {text}. Separate them, or accept it with allow_leakage = ["{name}"].')
    return problems, notes


def _unchecked(protocol: Protocol, roles: Collection[str] | None) -> Iterator[str]:
    """What flatters the figures, or could do so unseen."""
    sessions = protocol.recordings["session"].rank("dense").fill_null(0).to_numpy().astype(np.int64)
    nameless, within, unknown = [], [], []
    for name, condition in protocol.conditions.items():
        trials, trained_on = condition.trials, set(condition.set_names(roles)) & protocol.sets.keys()
        if (trained_on or condition.calibrate_on) and trials.models.speakers.has_nulls():
            nameless.append(name)
        models = trials.models.index[trials.labels].astype(np.int64)
        tested = sessions[condition.test_rows[trials.tests.index[trials.labels]]]
        enrolled = condition.enroll_models * (len(sessions) + 1) + sessions[condition.enroll_rows]
        if count := np.count_nonzero(np.isin((models * (len(sessions) + 1) + tested)[tested > 0], enrolled)):
            within.append(f"{count:,} of {len(models):,} in {name}")
        if not tested.all():
            unknown.append(name)
    if nameless:
        yield f"Models of {first_few(nameless)} have no speaker, so one shared with the training data would go unseen."
    if within:
        yield f"Target trials within one session, which are far easier than those across: {first_few(within)}."
    if unknown:
        yield f"Sessions are unknown in {first_few(unknown)}. Target trials within one session are far easier."


def count_problems(
    where: str,
    expected: Iterable[tuple[str, Count]],
    counted: Mapping[str, NDArray[np.integer]],
    groups: pl.Series | None,
) -> list[str]:
    """`counted` has an entry for each thing counted: its place in `groups`, which gives its partition."""
    differences = []
    for what, counts in expected:
        for group, count in counts.items() if isinstance(counts, dict) else [("", counts)]:
            found = len(counted[what])
            if group:
                found = 0 if groups is None else int((groups.gather(counted[what]) == group).sum())
            if found != count:
                differences.append(f"{found:,} {what}{f' ({group})' if group else ''} where {count:,} are expected")
    if not differences:
        return []
    return [
        f"{where} has {', '.join(differences)}. Check that the data is complete, and that the protocol's paths, "
        "patterns and columns fit it. To use other data on purpose, change `expect` in a copy of the protocol."
    ]


def _audio_problems(protocol: Protocol, rows: Rows, hashes: Mapping[str, str | None]) -> Iterator[str]:
    audio = protocol.audio[rows].with_columns(id=protocol.recordings["id"].gather(rows))
    if missing := [path for path, digest in hashes.items() if digest is None]:
        yield (
            f"{len(missing):,} file(s) are missing or unreadable: {first_few(missing, 20)}. "
            "Restore them, or correct their paths."
        )
    if len(pathless := audio.filter(pl.col("path").is_null())):
        yield f"{len(pathless):,} recording(s) have no path: {first_few(pathless['id'], 20)}. Fill it in."
    if len(commands := audio.filter("command")) and not protocol.allow_commands:
        yield (
            f"{len(commands):,} recording(s) are shell commands, which were not run: {first_few(commands['id'])}. "
            f"The first is: {commands['path'][0][:200]!r}. If you trust them all, add --allow-commands."
        )


def _trial_problems(protocol: Protocol, condition: Condition) -> Iterator[str]:
    trials, recordings = condition.trials, protocol.recordings
    yield from checks.repeats(trials)
    yield from checks.contradictions(trials, trials.labels)
    if not condition.text_dependent:
        remedy = "Correct labels or speakers. If a wrong phrase makes a non-target, add text_dependent = true."
        yield from checks.contradictions(trials, trials.classes == NONTARGET, remedy)
    if (partition := protocol.partition) and partition in trials.models.columns:
        within = checks.agreement(trials, trials.models.columns[partition], trials.tests.columns[partition])
        remedy = "Remove them, or remove `partition` from the protocol."
        yield from checks.fault(
            trials, within.not_().arg_true().to_numpy(), f"cross the partition by {partition}", remedy
        )

    for column in filter(None, ("speaker", protocol.partition)):
        values = pl.DataFrame(
            {"model": condition.enroll_models, "value": recordings[column].gather(condition.enroll_rows)}
        )
        mixed = values.drop_nulls().unique().filter(pl.col("model").is_duplicated())["model"].unique().sort()
        if len(mixed):
            yield (
                f"condition '{condition.name}': {len(mixed):,} model(s) are enrolled on more than one {column}: "
                f"{first_few(trials.models.ids.gather(mixed))}. Correct the enrolment list or the recordings."
            )


def _partition_problems(protocol: Protocol, condition: Condition, roles: Collection[str] | None) -> Iterator[str]:
    for name in condition.set_names(roles):
        if protocol.partition and len(protocol.sets.get(name, ())):
            values = protocol.recordings[protocol.partition]
            tested, trained = (
                set(values.gather(rows).drop_nulls().unique()) for rows in (condition.rows, protocol.sets[name])
            )
            if lacking := sorted(tested - trained):
                yield (
                    f"set '{name}' has no recording whose {protocol.partition} is {first_few(lacking)}, which the "
                    "trials have. Add some, or remove `partition` from the protocol."
                )


def _shared(protocol: Protocol, rows: Rows, others: Rows, overlaps: Overlaps) -> str:
    """In words, the speakers and audio that two groups of recordings have in common."""
    ids, speakers = protocol.recordings["id"], protocol.recordings["speaker"]
    common = speakers.gather(rows).drop_nulls().unique().sort()
    common = common.filter(common.is_in(speakers.gather(others).implode()))
    parts = [f"{len(common):,} speaker(s) ({first_few(common, 10)})"] if len(common) else []
    if pairs := overlaps.between(rows, others):
        named = [f"'{ids[row]}'" + ("" if row == other else f" as '{ids[other]}'") for row, other in pairs[:5]]
        parts.append(f"the audio of {len(pairs):,} recording(s) ({', '.join(named)}{'...' * (len(pairs) > 5)})")
    return " and ".join(parts)
