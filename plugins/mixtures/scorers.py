"""Frame-by-frame scoring of MAP-adapted models: one pass of the UBM over a test, then all its models."""

from typing import Literal

from pydantic import PositiveInt

from evalkit.components import Array, Arrays, Batch, Rows, Scorer


class _FrameScorer(Scorer):
    def enroll(self, batch: Batch) -> Arrays:
        return {"packed": self.backend.ubm.kernel.pack_speakers(**batch.arrays)}


class Llr(_FrameScorer):
    """Mean log-likelihood per frame under the speaker's GMM, minus that under the UBM."""

    name = "llr"
    forms = ("gmm",)

    top: PositiveInt | Literal["all"] = 5
    """The UBM's best components for each frame that both likelihoods use; "all" is exact."""

    def score_test(self, models: Arrays, rows: Rows, tests: Batch, test: int) -> Array:
        top = None if self.top == "all" else self.top
        return self.backend.ubm.kernel.llr(tests.frames(test), models["packed"], rows, top)


class Mse(_FrameScorer):
    """Mean squared distance to the UBM's nearest centroid, minus that to the speaker's."""

    name = "mse"
    forms = ("codebook",)

    def score_test(self, models: Arrays, rows: Rows, tests: Batch, test: int) -> Array:
        return self.backend.ubm.kernel.distortion_gain(tests.frames(test), models["packed"], rows)
