"""Frame-by-frame scoring of MAP-adapted models: one pass of the UBM over a test, then all its models."""

from typing import Literal

import numpy as np
from pydantic import PositiveInt

from evalkit.components import Array, Arrays, Batch, Frames, Rows, Scorer


class _FrameScorer(Scorer):
    def enroll(self, batch: Batch) -> Arrays:
        return {"packed": self.backend.ubm.kernel.pack_speakers(**batch.arrays)}

    def score_trials(self, models: Arrays, tests: Batch, model_rows: Rows, test_rows: Rows) -> Array:
        """Short tests go to the kernel together."""
        order = np.argsort(test_rows, kind="stable")
        used, counts = np.unique(test_rows, return_counts=True)
        scores = np.empty(len(order))
        tests_done = 0
        trials_done = 0
        for frames in tests.take(used.tolist()).frame_groups():
            own_counts = counts[tests_done : tests_done + len(frames)]
            trials = order[trials_done : trials_done + own_counts.sum()]
            scores[trials] = self.score_group(frames, models["packed"], model_rows[trials], own_counts)
            tests_done += len(frames)
            trials_done += len(trials)
        return scores

    def score_group(self, tests: list[Frames], packed: Array, rows: Rows, counts: Array) -> Array:
        """(rows,) Each test meets the next `counts` of the rows."""
        raise NotImplementedError


class Llr(_FrameScorer):
    """Mean log-likelihood per frame under the speaker's GMM, minus that under the UBM."""

    name = "llr"
    forms = ("gmm",)

    top: PositiveInt | Literal["all"] = 5
    """The UBM's best components for each frame that both likelihoods use; "all" is exact."""

    def score_group(self, tests: list[Frames], packed: Array, rows: Rows, counts: Array) -> Array:
        top = None if self.top == "all" else self.top
        return self.backend.ubm.kernel.llr_of_each(tests, packed, rows, counts, top)


class Mse(_FrameScorer):
    """Mean squared distance to the UBM's nearest centroid, minus that to the speaker's."""

    name = "mse"
    forms = ("codebook",)

    def score_group(self, tests: list[Frames], packed: Array, rows: Rows, counts: Array) -> Array:
        return self.backend.ubm.kernel.distortion_gain_of_each(tests, packed, rows, counts)
