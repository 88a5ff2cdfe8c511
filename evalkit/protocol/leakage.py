"""Speakers and audio that the trials share with training data, calibration trials or their own enrolments."""

from collections.abc import Collection, Iterator

import numpy as np

from evalkit.components import Array, Rows
from evalkit.errors import first_few
from evalkit.protocol.model import Protocol
from evalkit.protocol.overlap import Overlaps
from evalkit.trials import checks


def find_copies(protocol: Protocol, roles: Collection[str] | None, fingerprints: Array) -> tuple[list[str], list[str]]:
    """The leaks that only decoded samples show. `fingerprints` has a number for each recording, or 0."""
    known = fingerprints[fingerprints != 0]
    if len(np.unique(known)) == len(known):
        return [], []
    return find_leaks(protocol, roles, Overlaps.of_sounds(protocol, fingerprints))


def find_leaks(protocol: Protocol, roles: Collection[str] | None, overlaps: Overlaps) -> tuple[list[str], list[str]]:
    """Those that are refused, and those that the protocol allows."""
    problems: list[str] = []
    notes = []
    sets = protocol.used_sets(roles)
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


def unchecked_leaks(protocol: Protocol, roles: Collection[str] | None) -> Iterator[str]:
    """What flatters the figures, or could do so unseen."""
    sessions = protocol.recordings["session"].rank("dense").fill_null(0).to_numpy().astype(np.int64)
    nameless, within, unknown = [], [], []
    for name, condition in protocol.conditions.items():
        trials = condition.trials
        trained_on = set(condition.set_names(roles)) & protocol.sets.keys()
        if (trained_on or condition.calibrate_on) and trials.models.speakers.has_nulls():
            nameless.append(name)
        models = trials.models.index[trials.labels].astype(np.int64)
        tested = sessions[condition.test_rows[trials.tests.index[trials.labels]]]
        stride = len(sessions) + 1  # a model and a session make one number
        enrolled = condition.enroll_models * stride + sessions[condition.enroll_rows]
        of_targets = (models * stride + tested)[tested > 0]
        if count := np.count_nonzero(np.isin(of_targets, enrolled)):
            within.append(f"{count:,} of {len(models):,} in {name}")
        if not tested.all():
            unknown.append(name)
    if nameless:
        yield f"Models of {first_few(nameless)} have no speaker, so one shared with the training data would go unseen."
    if within:
        yield f"Target trials within one session, which are far easier than those across: {first_few(within)}."
    if unknown:
        yield f"Sessions are unknown in {first_few(unknown)}. Target trials within one session are far easier."


def _shared(protocol: Protocol, rows: Rows, others: Rows, overlaps: Overlaps) -> str:
    """In words, the speakers and audio that two groups of recordings have in common."""
    ids, speakers = protocol.recordings["id"], protocol.recordings["speaker"]
    common = speakers.gather(rows).drop_nulls().unique().sort()
    common = common.filter(common.is_in(speakers.gather(others).implode()))
    parts = [f"{len(common):,} speaker(s) ({first_few(common, 10)})"] if len(common) else []
    if pairs := overlaps.between(rows, others):
        named = [f"'{ids[row]}'" + ("" if row == other else f" as '{ids[other]}'") for row, other in pairs[:5]]
        more = "..." if len(pairs) > len(named) else ""
        parts.append(f"the audio of {len(pairs):,} recording(s) ({', '.join(named)}{more})")
    return " and ".join(parts)
