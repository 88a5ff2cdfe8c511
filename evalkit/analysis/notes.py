"""What an evaluation says beside its figures."""

from collections.abc import Iterator, Sequence

from evalkit.analysis.questions import Questions
from evalkit.analysis.results import Row
from evalkit.analysis.scored import Scored
from evalkit.analysis.subsets import with_first_seconds
from evalkit.errors import first_few
from evalkit.text import settings
from evalkit.trials import SECONDS, Trials
from evalkit.trials.breakdowns import breakdowns, has_columns, sides_taken
from evalkit.trials.units import FEWEST_UNITS


def breakdown_notes(scored: Sequence[Scored], lists: Sequence[Trials], questions: Questions) -> Iterator[str]:
    described = dict(zip(map(id, lists), with_first_seconds(lists), strict=True))
    for terms in breakdowns(questions.by):
        names = " and ".join(term.name for term in terms)
        lacking = [one for one in scored if not has_columns(described[id(one.trials)], terms)]
        if places := dict.fromkeys(f"{one.system} on {one.condition}" for one in lacking):
            yield f"Not broken down by {names}, which their trials lack: {first_few(places)}."
        for trials in described.values():
            yield from sides_taken(trials, terms)
        timed = [one for one in scored if any(SECONDS in (term.column(one.trials) or "") for term in terms)]
        if timed and len({one.system for one in scored}) > 1:
            yield f"All systems are grouped by the seconds of speech that {timed[0].system} found."


def unit_notes(rows: Sequence[Row]) -> Iterator[str]:
    too_few = [row for row in rows if not row.resampled]
    names = (f"{row.condition} {settings(row.group)}".strip() for row in too_few if row.targets and row.nontargets)
    if places := dict.fromkeys(names):
        yield (
            f"No intervals or tests for {first_few(places)}: they need {FEWEST_UNITS} speakers in each class of trial."
        )
    if any(row.resampled and not row.of_speakers for row in rows):
        yield "The speakers are unknown, so intervals and p-values may be too small for new ones. Give the speakers."
