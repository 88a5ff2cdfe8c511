"""Each list of trials whole, and in the groups that were asked for."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

import numpy as np

from evalkit.analysis.bootstrap import Bootstrap, TooFewUnits
from evalkit.analysis.contests import ALL, CLASSES, NONTARGETS, Contest, Selection
from evalkit.analysis.questions import Questions
from evalkit.cost import Cost
from evalkit.tables.ids import at_places, places_of
from evalkit.trials import NONTARGET, SECONDS, SPOOF, TARGET, UNLABELLED, Trials
from evalkit.trials.breakdowns import Term, breakdowns, groups, has_columns
from evalkit.trials.units import Units, find_units


class Subset:
    """A list's trials, or one group of them, with the contests and resamples that all systems on it share."""

    def __init__(
        self,
        trials: Trials,
        cost: Cost,
        group: dict[str, str],
        rows: Selection,
        units: Units | None = None,
        resamples: int = 0,
        seed: tuple[int, ...] = (),
    ) -> None:
        """Without `units`, it is not resampled."""
        self.trials = trials
        self.cost = cost
        self.group = group
        self.rows = rows
        self._units = units
        self._resamples = resamples
        self._seed = seed
        self._contests: dict[object, tuple[Contest, Bootstrap | None]] = {}

    def contest(self, opponents: Mapping[str, float] = NONTARGETS) -> tuple[Contest, Bootstrap | None]:
        key = tuple(opponents.items())
        if key not in self._contests:
            contest = Contest.of(self.trials, self.rows, self.cost, opponents)
            bootstrap = None
            if self._units is not None:
                with suppress(TooFewUnits):
                    bootstrap = Bootstrap(self.trials, contest, self._units, self._resamples, self._seed)
            self._contests[key] = contest, bootstrap
        return self._contests[key]

    def lacks(self, opponents: Mapping[str, float]) -> str | None:
        """Why that contest cannot be judged, if it cannot."""
        counts = self.contest(opponents)[0].counts
        if not counts.any() and (self.trials.classes[self.rows] == UNLABELLED).all():
            return "the trials have no labels"
        names = {"nontarget": "non-target"}
        if self.trials.countermeasure:
            names = {"target": "bona fide", "nontarget": "spoof"}
        missing = [name for name in ("target", *opponents) if not counts[CLASSES.get(name, TARGET)]]
        return f"there are no {names.get(missing[0], missing[0])} trials" if missing else None


def subsets(lists: Sequence[Trials], cost: Cost, questions: Questions) -> Iterator[Subset]:
    """A list's whole comes before its groups."""
    units: dict[str, Units] = {}
    # Of several copies of one list, the one that knows the speakers speaks for all.
    for trials in sorted(lists, key=lambda trials: "speaker" not in trials.tests.columns):
        if questions.resamples and len(trials.judged) and trials.digest not in units:
            units[trials.digest] = find_units(trials)
    for number, (trials, described) in enumerate(zip(lists, with_first_seconds(lists), strict=True)):
        # Nothing shows that two lists without ids hold the same trials, so their draws are independent.
        stream = (questions.seed, 0 if trials.has_ids else number)
        parts: list[tuple[dict[str, str], Selection]] = [({}, ALL)]
        for terms in breakdowns(questions.by):
            if has_columns(described, terms):
                parts += _groups(described, terms)
        for group, rows in parts:
            yield Subset(trials, cost, group, rows, units.get(trials.digest), questions.resamples, stream)


def with_first_seconds(lists: Sequence[Trials]) -> list[Trials]:
    """Each system finds other seconds of speech, but they are compared in the same groups: the first one's."""
    firsts = {trials.digest: trials for trials in reversed(lists) if SECONDS in trials.tests.columns}
    described = []
    for trials in lists:
        if (first := firsts.get(trials.digest, trials)) is not trials:
            sides = zip(trials.sides.values(), first.sides.values(), strict=True)
            seconds = [at_places(known.columns, places_of(own.ids, known.ids))[SECONDS] for own, known in sides]
            trials = trials.with_column(SECONDS, *seconds)
        described.append(trials)
    return described


def _groups(trials: Trials, terms: Sequence[Term]) -> Iterator[tuple[dict[str, str], Selection]]:
    """A group of spoofs alone, such as one attack, stands against all of the targets."""
    for group, rows in groups(trials, terms):
        if (trials.classes[rows] == (NONTARGET if trials.countermeasure else SPOOF)).all():
            rows = np.union1d(rows, np.flatnonzero(trials.labels))
        yield group, rows
