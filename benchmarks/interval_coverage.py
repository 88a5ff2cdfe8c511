"""Do the intervals and the paired test keep their promises? A simulation with per-speaker effects.

Each experiment draws new synthetic speakers. A score is
    target:      separation + own[speaker] + noise
    non-target:  as_model[model's speaker] + as_test[test's speaker] + pair[both] + noise
and all terms are normal, so each metric's true value is known exactly. Two systems share half of every term's variance.
"""

import argparse
from dataclasses import dataclass

import numpy as np
from scipy.stats import norm

from evalkit.analysis import evaluate_scores

SEPARATION = 3.8
SHARED = 0.5
LLR_SLOPE = 2.6  # about the calibration of the first world
METRICS = ["eer", "min_dcf", "cllr"]
STANDARD_ERRORS = 3


def as_llrs(scores: np.ndarray) -> np.ndarray:
    return LLR_SLOPE * (scores - SEPARATION / 2)


@dataclass(frozen=True)
class World:
    speakers: int
    tests: int
    """Per speaker. Each meets its own speaker's model and `impostors` others."""
    impostors: int
    own: float
    side: float
    pair: float
    """The standard deviations of the speaker terms. That of the noise is 1."""
    outliers: float = 0
    """The share of speakers whose target scores are lower by 3."""

    def truth(self, handicap: float = 0) -> dict[str, float]:
        """With every target score lower by `handicap`."""
        scores, step = np.linspace(-12, 16, 14_001, retstep=True)
        targets = norm([[SEPARATION - handicap], [SEPARATION - handicap - 3]], np.hypot(1, self.own))
        shares = np.array([1 - self.outliers, self.outliers])
        nontargets = norm(0, np.sqrt(1 + 2 * self.side**2 + self.pair**2))
        miss, false_alarm, llrs = shares @ targets.cdf(scores), nontargets.sf(scores), as_llrs(scores)
        nats = shares @ targets.pdf(scores) @ np.logaddexp(0, -llrs) + nontargets.pdf(scores) @ np.logaddexp(0, llrs)
        return {
            "eer": np.interp(0, miss - false_alarm, miss),
            "min_dcf": np.min(0.1 * miss + 0.99 * false_alarm),
            "cllr": nats * step / (2 * np.log(2)),
        }

    def draw(self, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The trials' two speakers, and two equally good systems' scores as (2, trials)."""
        count = self.speakers
        others = random.permuted(np.tile(np.arange(1, count), (count * self.tests, 1)), axis=1)[:, : self.impostors]
        test = np.repeat(np.arange(count), self.tests * (1 + self.impostors))
        model = (test + np.pad(others, ((0, 0), (1, 0))).ravel()) % count

        def term(spread: float, size: int) -> np.ndarray:
            common, separate = random.normal(size=size), random.normal(size=(2, size))
            return spread * (np.sqrt(SHARED) * common + np.sqrt(1 - SHARED) * separate)

        own = SEPARATION + term(self.own, count) - 3 * (random.random(count) < self.outliers)
        impostor = term(self.side, count)[:, model] + term(self.side, count)[:, test]
        impostor += term(self.pair, count * count)[:, model * count + test]
        return model, test, np.where(model == test, own[:, test], impostor) + term(1, len(test))


WORLDS = {
    "40 speakers": World(40, 30, 19, own=0.7, side=0.3, pair=0.3),
    "20 speakers": World(20, 30, 19, own=0.7, side=0.3, pair=0.3),
    "200 speakers": World(200, 10, 10, own=0.7, side=0.3, pair=0.3),
    "40, strong effects": World(40, 30, 19, own=1.2, side=0.6, pair=0.5),
    "40, a tenth outlying": World(40, 30, 19, own=0.5, side=0.3, pair=0.3, outliers=0.1),
    "40, no effects": World(40, 30, 19, own=0, side=0, pair=0),
}


def simulate(world: World, experiments: int, resamples: int = 1000, seed: int = 0) -> dict[str, dict[str, float]]:
    """Each metric's figures."""

    def run(stage: int, handicap: float, metrics: list[str], resamples: int) -> list:
        found = []
        for number in range(experiments):
            model, test, (first, second) = world.draw(np.random.default_rng([seed, stage, number]))
            labels = model == test
            llrs = {"first": as_llrs(first), "second": as_llrs(second - handicap * labels)}
            settings = {"metrics": metrics, "resamples": resamples, "seed": number}
            results = evaluate_scores(llrs, labels, model, test, llr=True, **settings)
            found.append(results.model_copy(update={"scored": ()}))
        return found

    def error_of_gap(found: list, metric: str) -> float:
        return np.std([results.rows[1].metrics[metric] - results.rows[0].metrics[metric] for results in found])

    equal, figures = run(0, 0, METRICS, resamples), {}
    rows = [row for results in equal for row in results.rows]
    handicaps = np.linspace(0, 3, 31)
    truths = [world.truth(handicap) for handicap in handicaps]
    for place, metric in enumerate(METRICS):
        low, high = np.array([row.intervals[metric] for row in rows]).T
        spread = np.ptp(np.quantile([row.metrics[metric] for row in rows], [0.025, 0.975]))

        # Lower the second system's targets until its true value is worse by some standard errors of the difference.
        # That error grows with the gap, so it is simulated again at each step.
        truth = truths[0][metric]
        losses = np.maximum.accumulate([each[metric] - truth for each in truths])
        handicap = np.interp(STANDARD_ERRORS * error_of_gap(equal, metric), losses, handicaps)
        for _ in range(2):
            error = error_of_gap(run(1, handicap, [metric], 0), metric)
            handicap = np.interp(STANDARD_ERRORS * error, losses, handicaps)
        figures[metric] = {
            "coverage": np.mean((low <= truth) & (truth <= high)),
            "width / spread": np.mean(high - low) / spread,
            "false alarms": np.mean([results.comparisons[place].significant for results in equal]),
            "power": np.mean([results.comparisons[0].significant for results in run(2, handicap, [metric], resamples)]),
        }
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--experiments", type=int, default=1000, help="per row of the table")
    experiments = parser.parse_args().experiments
    print("| Speakers | Metric | Coverage | Width / spread | False alarms | Power |\n|---|---|--:|--:|--:|--:|")
    for name, world in WORLDS.items():
        for metric, figures in simulate(world, experiments).items():
            cells = [f"{value:.2f}" if "/" in label else f"{value:.1%}" for label, value in figures.items()]
            print(f"| {name} | `{metric}` | " + " | ".join(cells) + " |", flush=True)


if __name__ == "__main__":
    main()
