"""bob.measure, given the two classes apart, as it wants them. They are sorted once, side by side."""

from concurrent.futures import ThreadPoolExecutor

import bob.measure
import numpy as np

from . import harness
from .harness import CORES, FALSE_ALARM_COST, MISS_COST, Answers, Array, Data


def eer(data: Data) -> Answers:
    def measure(*classes: Array) -> Answers:
        negatives, positives = pool.map(np.sort, classes)
        weight = FALSE_ALARM_COST / (FALSE_ALARM_COST + MISS_COST)
        equal = bob.measure.eer_threshold(negatives, positives, True)
        cheapest = bob.measure.min_weighted_error_rate_threshold(negatives, positives, weight, True)
        false_alarm, miss = bob.measure.farfrr(negatives, positives, cheapest)
        rate = np.mean(bob.measure.farfrr(negatives, positives, equal))
        return {"EER": rate, "minDCF": MISS_COST * miss + FALSE_ALARM_COST * false_alarm}

    classes = data.scores[~data.labels], data.scores[data.labels]
    with ThreadPoolExecutor(CORES) as pool:
        measure(*(scores[:100] for scores in classes))  # compiles its loops
        found = harness.timed(lambda: measure(*classes))
    return found.answers(found.output)


if __name__ == "__main__":
    harness.main([eer], lambda data: harness.versions("bob.measure", "numpy"))
