"""The protocols of a case: the validation's trials, those cut to the case's durations, and the case's own trial."""

from collections.abc import Mapping, Sequence
from dataclasses import astuple, replace

import numpy as np
import polars as pl

from evalkit.analysis.case import Role
from evalkit.audio import Source
from evalkit.components import Array, Rows
from evalkit.errors import InputError, first_few, suggest
from evalkit.forensic.acoustics import HOPS_PER_SECOND
from evalkit.forensic.exhibits import CaseFile
from evalkit.forensic.survey import Surveyed
from evalkit.protocol.model import MIX, Condition, Protocol
from evalkit.trials import UNLABELLED, Side, Trials

STEPS_PER_DOUBLING = 8  # durations are rounded to within 5%, so that like cases share the cache
SHORTEST_PIECE = HOPS_PER_SECOND  # of an enrolment's last recording


def only_condition(protocol: Protocol) -> Condition:
    (condition,) = protocol.conditions.values()
    return condition


def for_validation(protocol: Protocol, name: str | None, where: Mapping[str, Sequence[str]]) -> Protocol:
    """With one condition, by default the first with the most speakers; and of its trials, those of the population."""
    conditions = protocol.conditions
    condition = conditions[name] if name else max(conditions.values(), key=lambda each: each.speakers.n_unique())
    in_population = np.ones(len(protocol.recordings), bool)
    for column, values in where.items():
        if column not in protocol.recordings.columns:
            known = suggest(column, protocol.recordings.columns)
            raise InputError(f"--where: the recordings have no column '{column}'. {known}")
        cells = protocol.recordings[column].cast(pl.String)
        if absent := set(values) - (present := set(cells.gather(condition.rows).drop_nulls())):
            raise InputError(
                f"--where: no recording of '{condition.name}' has the {column} {first_few(map(repr, sorted(absent)))}. "
                f"{suggest(min(absent), present)}"
            )
        in_population &= cells.is_in(values).fill_null(False).to_numpy()

    trials, owners = condition.trials, condition.enroll_models
    outsiders = np.bincount(owners[~in_population[condition.enroll_rows]], minlength=len(trials.models))
    chosen = (outsiders == 0)[trials.models.index] & in_population[condition.test_rows][trials.tests.index]
    chosen &= trials.is_judged
    models, tests = np.unique(trials.models.index[chosen]), np.unique(trials.tests.index[chosen])
    narrowed = replace(
        condition,
        trials=trials if chosen.all() else trials.take(chosen),
        enroll_rows=condition.enroll_rows[np.isin(owners, models)],
        enroll_starts=np.append(0, np.cumsum(np.diff(condition.enroll_starts)[models])),
        test_rows=condition.test_rows[tests],
        calibrate_on=None,
    )
    return replace(protocol, conditions={condition.name: narrowed})


def cut_to(
    protocol: Protocol, surveyed: Mapping[int, Surveyed], seconds: Mapping[Role, float], seed: int
) -> tuple[Protocol, dict[Role, Array]]:
    """With enrolments and tests cut to these seconds of speech, where they have more; and the seconds that each has.

    An enrolment takes its recordings in order, until it has enough.
    """
    condition = only_condition(protocol)
    hops = {role: _rounded_hops(each) for role, each in seconds.items()}
    sizes = {row: int(each.speech.sum()) for row, each in surveyed.items()}
    enrolments = []
    for rows in np.split(condition.enroll_rows, condition.enroll_starts[1:-1]):
        pieces: list[tuple[int, int]] = []
        lacking = hops["known"]
        for row in rows.tolist():
            if not pieces or lacking >= SHORTEST_PIECE:
                pieces.append((row, min(lacking, sizes[row])))
                lacking -= pieces[-1][1]
        enrolments.append(pieces)
    tests = [(row, min(hops["questioned"], sizes[row])) for row in condition.test_rows.tolist()]

    enrolled = [piece for pieces in enrolments for piece in pieces]
    distinct = sorted({*enrolled, *tests})
    rows = np.array([row for row, _ in distinct])
    sources = [
        _excerpt(source, surveyed[row], count, seed)
        for source, (row, count) in zip(protocol.sources(rows), distinct, strict=True)
    ]
    lengths = pl.Series([f" ({count / HOPS_PER_SECOND:g} s)" for _, count in distinct])
    longer, new_rows = _with_recordings(
        protocol, protocol.recordings[rows].with_columns(pl.col("id") + lengths), sources
    )
    row_of = dict(zip(distinct, new_rows, strict=True))
    cut = replace(
        condition,
        enroll_rows=np.array([row_of[piece] for piece in enrolled]),
        enroll_starts=np.cumsum([0, *map(len, enrolments)]),
        test_rows=np.array([row_of[piece] for piece in tests]),
    )
    kept: dict[Role, Array] = {
        "known": np.array([sum(count for _, count in pieces) for pieces in enrolments]) / HOPS_PER_SECOND,
        "questioned": np.array([count for _, count in tests]) / HOPS_PER_SECOND,
    }
    return replace(longer, conditions={cut.name: cut}), kept


def of_case(protocol: Protocol, files: Sequence[CaseFile], partition: str | None) -> Protocol:
    """With the case as its one trial, and the validation's training data. The last of the files is questioned."""
    condition = only_condition(protocol)
    table = pl.DataFrame({"id": [f"{file.exhibit.path} ({file.exhibit.role})" for file in files]})
    table = table.with_columns(corpus=pl.lit("case"))
    if protocol.partition:
        table = table.with_columns(pl.lit(partition).alias(protocol.partition))
    longer, rows = _with_recordings(protocol, table, [file.source for file in files])
    known, questioned = (Side.of(pl.Series([role])) for role in ("known", "questioned"))
    case = replace(
        condition,
        trials=Trials(known, questioned, np.array([UNLABELLED], np.int8)),
        enroll_rows=rows[:-1],
        enroll_starts=np.array([0, len(rows) - 1]),
        test_rows=rows[-1:],
    )
    return replace(longer, conditions={case.name: case})


def _rounded_hops(seconds: float) -> int:
    return round(HOPS_PER_SECOND * 2 ** (round(STEPS_PER_DOUBLING * np.log2(seconds)) / STEPS_PER_DOUBLING))


def _excerpt(source: Source, surveyed: Surveyed, hops: int, seed: int) -> Source:
    """A stretch with that many hops of speech, at a place that the samples and the seed decide."""
    speech = np.flatnonzero(surveyed.speech)
    if hops >= len(speech):
        return source
    first = np.random.default_rng([surveyed.fingerprint, seed]).integers(len(speech) - hops + 1)
    seconds = np.array([speech[first], speech[first + hops - 1] + 1]) / HOPS_PER_SECOND
    start, end = (source.start or 0) + seconds * (surveyed.sample_rate if source.in_samples else 1)
    # The whole recording was read with no choice of channel, so its channels hold one sound. A part may not show that.
    channel = "mix" if source.channel is None else source.channel
    return replace(source, start=float(start), end=float(min(end, source.end or np.inf)), channel=channel)


def _with_recordings(protocol: Protocol, table: pl.DataFrame, sources: Sequence[Source]) -> tuple[Protocol, Rows]:
    """With further recordings; and their rows."""
    cells = [astuple(replace(each, channel=MIX) if each.channel == "mix" else each) for each in sources]
    audio = pl.concat([protocol.audio, pl.DataFrame(cells, protocol.audio.schema, orient="row")])
    recordings = pl.concat([protocol.recordings, table], how="diagonal")
    return replace(protocol, recordings=recordings, audio=audio), np.arange(len(protocol.recordings), len(recordings))
