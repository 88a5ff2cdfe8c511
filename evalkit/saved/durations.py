"""An export's calibration: a fit for each length of enrolment and of test, with the LLRs that its trials support."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np

from evalkit.analysis.bounds import LN_10, elub
from evalkit.chain.calibration import Calibration
from evalkit.chain.saving import nest, under
from evalkit.chain.stages import ENROLL, TEST
from evalkit.components import Array, Arrays, Fuser
from evalkit.engine.plan import Variant
from evalkit.engine.runner import Runner
from evalkit.system import System
from evalkit.trials import SECONDS, Trials

CROPS = {ENROLL: (4, 12), TEST: (2, 4, 8, 16)}
LONGEST_CROP = 0.7  # of the usual seconds of speech; a longer one would add nothing
# Format 1 knows nothing of its trials. They are taken to be a few thousand, with 3 s of speech or more.
UNKNOWN_USUAL_SECONDS = 3
UNKNOWN_LEAST_SECONDS = 1
UNKNOWN_BOUND = float(np.log(1000))


@dataclass(frozen=True)
class ByDuration:
    whole: Calibration
    """On the recordings as they are: a run's own."""
    cells: Sequence[Calibration]
    """For each length of enrolment, each length of test."""
    bounds: Array
    """(cells, 2)"""
    usual_seconds: Mapping[str, Sequence[float]]
    """Of speech at each length, rising, by use."""
    least_seconds: Mapping[str, float]

    @classmethod
    def load(cls, fuser: Fuser, description: Mapping[str, Any], arrays: Arrays) -> ByDuration:
        whole = Calibration(fuser, under("fuser", arrays), description["calibrated_on"])
        if "usual_seconds" not in description:
            bounds = np.array([[-UNKNOWN_BOUND, UNKNOWN_BOUND]])
            usual = dict.fromkeys(CROPS, (UNKNOWN_USUAL_SECONDS,))
            return cls(whole, [whole], bounds, usual, dict.fromkeys(CROPS, UNKNOWN_LEAST_SECONDS))
        cells = [replace(whole, state=under(f"cells/{n}", arrays)) for n in range(len(arrays["bounds"]))]
        return cls(whole, cells, arrays["bounds"], description["usual_seconds"], description["least_seconds"])

    def save(self) -> tuple[dict[str, Any], Arrays]:
        arrays = {"bounds": self.bounds, **nest("fuser", self.whole.state)}
        for number, cell in enumerate(self.cells):
            arrays |= nest(f"cells/{number}", cell.state)
        return {"usual_seconds": self.usual_seconds, "least_seconds": self.least_seconds}, arrays

    @classmethod
    def fit(cls, runner: Runner, system: System, source: str, seed: int) -> ByDuration:
        """On the trials of `source`, whole and cropped. A cropped enrolment is of its first recording."""
        lengths = {}
        for use, seconds in _seconds(runner.usable_scores(system, source, seed)[0]).items():
            lengths[use] = [*(crop for crop in CROPS[use] if crop < LONGEST_CROP * np.median(seconds)), None]
        systems = [_cropped(system, dict(zip(lengths, crops, strict=True))) for crops in product(*lengths.values())]
        variants = [Variant(system.name, {}, seed, {source: each}) for each in systems]
        runner = Runner(replace(runner.plan, variants=variants, neutral_if_silent=True), runner.store)

        cells, bounds, heard = [], [], []
        for each in systems:
            cells.append(runner.calibrate(each, source, seed))
            trials, scores = runner.usable_scores(each, source, seed)
            bounds.append(supported_llrs(cells[-1].apply(trials, scores)[trials.is_judged], trials.judged.labels))
            heard.append(_seconds(trials))
        tests = len(lengths[TEST])
        by_length = {ENROLL: [each[ENROLL] for each in heard[::tests]], TEST: [each[TEST] for each in heard[:tests]]}
        usual = {use: np.maximum.accumulate([*map(np.median, own)]).tolist() for use, own in by_length.items()}
        least = {use: 0.9 * float(np.quantile(own[0], 0.05)) for use, own in by_length.items()}
        return cls(cells[-1], cells, np.array(bounds), usual, least)

    def apply(self, trials: Trials, parts: Sequence[Array]) -> Array:
        """(trials,) Between two lengths, LLRs are interpolated in the logarithm of the seconds of speech.

        Below the shortest, they fall towards 0 in proportion to the seconds.
        """
        shares = []
        for use, side in zip(CROPS, trials.sides.values(), strict=True):
            seconds, nodes = np.log(side.columns[SECONDS].to_numpy()[side.index]), np.log(self.usual_seconds[use])
            kept = np.exp(np.minimum(seconds - nodes[0], 0))
            shares.append([kept * np.interp(seconds, nodes, one_hot) for one_hot in np.eye(len(nodes))])
        llrs = np.zeros(len(trials))
        for (of_enrolment, of_test), cell, bounds in zip(product(*shares), self.cells, self.bounds, strict=True):
            llrs += of_enrolment * of_test * cell.apply(trials, parts).clip(*bounds)
        return llrs


def supported_llrs(llrs: Array, labels: Array) -> tuple[float, float]:
    low, high = elub(llrs / LN_10, labels)
    return low * LN_10, high * LN_10


def _cropped(system: System, crops: Mapping[str, float | None]) -> System:
    chosen = {use: seconds for use, seconds in crops.items() if seconds}
    return replace(system, chains=tuple(replace(chain, crops=chosen) for chain in system.chains))


def _seconds(trials: Trials) -> dict[str, Array]:
    return {use: side.columns[SECONDS].to_numpy() for use, side in zip(CROPS, trials.sides.values(), strict=True)}
