"""Do the intervals and the paired test keep their promises? A simulation with per-speaker effects.

Each experiment draws new synthetic speakers. A score is
    target:      separation + own[speaker] + noise
    non-target:  as_model[model's speaker] + as_test[test's speaker] + pair[both] + noise
and all terms are normal, so the true EER is known exactly. Two systems share half of every term's variance.
"""

import argparse
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from evalkit.analysis import evaluate_scores

SEPARATION = 3.8
SHARED = 0.5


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

    def true_eer(self, separation: float = SEPARATION) -> float:
        target = NormalDist(separation, np.hypot(1, self.own))
        nontarget = NormalDist(0, np.sqrt(1 + 2 * self.side**2 + self.pair**2))
        thresholds = np.linspace(0, separation, 4001)
        miss = np.array([(1 - self.outliers) * target.cdf(t) + self.outliers * target.cdf(t + 3) for t in thresholds])
        false_alarm = np.array([1 - nontarget.cdf(t) for t in thresholds])
        return float(np.interp(0, miss - false_alarm, miss))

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


def simulate(world: World, experiments: int, resamples: int = 1000, seed: int = 0) -> dict[str, float]:
    def run(stage: int, handicap: float, **settings: int) -> list:
        found = []
        for number in range(experiments):
            model, test, (first, second) = world.draw(np.random.default_rng([seed, stage, number]))
            labels = model == test
            scores = {"first": first, "second": second - handicap * labels}
            results = evaluate_scores(scores, labels, model, test, metrics=["eer"], seed=number, **settings)
            found.append(results.model_copy(update={"scored": ()}))
        return found

    def gaps(found: list) -> np.ndarray:
        return np.array([results.rows[1].metrics["eer"] - results.rows[0].metrics["eer"] for results in found])

    truth, equal = world.true_eer(), run(0, 0, resamples=resamples)
    rows = [row for results in equal for row in results.rows]
    low, high = np.array([row.intervals["eer"] for row in rows]).T
    spread = np.ptp(np.quantile([row.metrics["eer"] for row in rows], [0.025, 0.975]))

    # Lower the second system's targets until its true EER is higher by five standard errors of the difference.
    # That error grows with the gap, so it is simulated again at each step.
    handicaps = np.linspace(0, 3, 31)
    losses = [world.true_eer(SEPARATION - handicap) - truth for handicap in handicaps]
    handicap = float(np.interp(5 * gaps(equal).std(), losses, handicaps))
    for _ in range(2):
        handicap = float(np.interp(5 * gaps(run(1, handicap, resamples=0)).std(), losses, handicaps))
    unequal = run(2, handicap, resamples=resamples)
    return {
        "true EER": truth,
        "coverage": np.mean((low <= truth) & (truth <= high)),
        "width / spread": np.mean(high - low) / spread,
        "false alarms": np.mean([results.comparisons[0].significant for results in equal]),
        "power": np.mean([results.comparisons[0].significant for results in unequal]),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--experiments", type=int, default=1000, help="per row of the table")
    experiments = parser.parse_args().experiments
    for number, (name, world) in enumerate(WORLDS.items()):
        figures = simulate(world, experiments)
        if not number:
            print("| Speakers | " + " | ".join(figures) + " |\n|---" + "|---" * len(figures) + "|")
        cells = [f"{value:.2f}" if "/" in label else f"{value:.1%}" for label, value in figures.items()]
        print(f"| {name} | " + " | ".join(cells) + " |", flush=True)


if __name__ == "__main__":
    main()
