"""What makes a protocol unsound, all found in one pass."""

from collections.abc import Collection, Iterable, Iterator, Mapping

import polars as pl

from evalkit.components import Rows
from evalkit.errors import InputError, first_few
from evalkit.hashing import HashFiles
from evalkit.protocol.leakage import find_leaks, unchecked_leaks
from evalkit.protocol.model import Condition, Protocol
from evalkit.protocol.overlap import Overlaps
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


def find_problems(
    protocol: Protocol, roles: Collection[str] | None, digests: HashFiles | None
) -> tuple[list[str], list[str]]:
    """Problems, and notes."""
    problems: list[str] = []
    notes = list(protocol.notes)
    sets = protocol.used_sets(roles)
    rows = protocol.used_rows(roles)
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
        names = paths.to_list()
        hashes = dict(zip(names, digests(names), strict=True))
        problems += _audio_problems(protocol, rows, hashes)
    problems += _unplaced(protocol, rows)

    for condition in protocol.conditions.values():
        problems += _trial_problems(protocol, condition)
        problems += _partition_problems(protocol, condition, roles)
    leaks, allowed = find_leaks(protocol, roles, Overlaps.of_files(protocol, rows, hashes))
    return problems + leaks, [*notes, *allowed, *unchecked_leaks(protocol, roles)]


def _unplaced(protocol: Protocol, rows: Rows) -> Iterator[str]:
    if not protocol.partition:
        return
    unplaced = protocol.recordings[rows].filter(pl.col(protocol.partition).is_null())
    if len(unplaced):
        yield (
            f"{len(unplaced):,} recording(s) have no {protocol.partition}, which is the protocol's partition: "
            f"{first_few(unplaced['id'])}. Fill it in, or remove `partition`."
        )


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
    trials = condition.trials
    recordings = protocol.recordings
    yield from checks.repeats(trials)
    yield from checks.contradictions(trials, trials.labels)
    if not condition.text_dependent:
        remedy = "Correct labels or speakers. If a wrong phrase makes a non-target, add text_dependent = true."
        yield from checks.contradictions(trials, trials.classes == NONTARGET, remedy)
    if (partition := protocol.partition) and partition in trials.models.columns:
        within = checks.agreement(trials, trials.models.columns[partition], trials.tests.columns[partition])
        remedy = "Remove them, or remove `partition` from the protocol."
        crossing = within.not_().arg_true().to_numpy()
        yield from checks.fault(trials, crossing, f"cross the partition by {partition}", remedy)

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
            tested = set(values.gather(condition.rows).drop_nulls().unique())
            trained = set(values.gather(protocol.sets[name]).drop_nulls().unique())
            if lacking := sorted(tested - trained):
                yield (
                    f"set '{name}' has no recording whose {protocol.partition} is {first_few(lacking)}, which the "
                    "trials have. Add some, or remove `partition` from the protocol."
                )
