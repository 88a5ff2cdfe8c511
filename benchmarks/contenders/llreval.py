"""llreval, which uses one core."""

from llreval import cllr
from llreval.pav_rocch import PAV

from . import harness
from .harness import Answers, Data


def min_cllr(data: Data) -> Answers:
    scores, labels = data.scores, data.labels.astype("int8")
    found = harness.timed(lambda: cllr.min_cllr(PAV(scores, labels)))
    return found.answers({"minCllr": found.output})


if __name__ == "__main__":
    harness.main([min_cllr], lambda data: harness.versions("llreval", "numpy"))
