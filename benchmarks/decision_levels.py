"""How often do the gate and the tests of groups raise a false alarm? The synthetic worlds of interval_coverage.py.

The two systems are equally good, and so are all groups, so every finding is false.
"""

import argparse

import numpy as np

from benchmarks.interval_coverage import WORLDS, World
from evalkit.analysis import evaluate_scores

THRESHOLD = 2.2  # about the EER's
GATES = {
    "EER": {"metrics": ["eer"]},
    "EER and minDCF": {"metrics": ["eer", "min_dcf"]},
    "`--threshold`": {"threshold": THRESHOLD},
    "`--at-fa 0.01`": {"at_fa": 0.01},
}


def simulate(world: World, experiments: int, resamples: int = 1000, seed: int = 0) -> dict[str, float]:
    """The share of experiments with a finding, for each gate and for each rate of each breakdown."""
    findings: dict[str, list[bool]] = {}
    for number in range(experiments):
        random = np.random.default_rng([seed, number])
        model, test, (first, second) = world.draw(random)
        trials = model == test, model, test
        settings = {"resamples": resamples, "seed": number}
        for name, asked in GATES.items():
            results = evaluate_scores({"first": first, "second": second}, *trials, gate=True, **asked, **settings)
            findings.setdefault(f"Gate on {name}", []).append(not results.gate.passed)
        for name, groups in {
            "2 groups of speakers": model % 2,
            "4 of trials": random.integers(4, size=len(test)),
        }.items():
            asked = {"by": {"group": groups}, "threshold": THRESHOLD, "metrics": ["eer"]}
            tests = evaluate_scores(first, *trials, **asked, **settings).group_comparisons
            for metric in ("p_miss", "p_fa"):
                found = any(each.significant for each in tests if each.metric == metric)
                findings.setdefault(f"`{metric}`, {name}", []).append(found)
    return {name: float(np.mean(found)) for name, found in findings.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--experiments", type=int, default=500, help="per column of the table")
    experiments = parser.parse_args().experiments
    columns = [simulate(world, experiments) for world in WORLDS.values()]
    print("| Test | " + " | ".join(WORLDS) + " |\n|---|" + "--:|" * len(WORLDS))
    for name in columns[0]:
        print(f"| {name} | " + " | ".join(f"{column[name]:.1%}" for column in columns) + " |")


if __name__ == "__main__":
    main()
