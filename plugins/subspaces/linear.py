"""Dot-product scoring: the GMM log-likelihood ratio, to first order in the speaker's offsets."""

import numpy as np

from evalkit.components import Array, Arrays, Batch, Scorer


class Linear(Scorer):
    """The speaker's mean offsets times the test's first-order statistics, over UBM variances and the frame count."""

    name = "linear"
    forms = ("gmm", "jfa")
    uses_statistics = True

    def enroll(self, batch: Batch) -> Arrays:
        weights = batch.arrays["offsets"] / self.backend.ubm.state["variances"]
        return {"weights": weights.reshape(len(batch), -1).astype(np.float32, copy=False)}

    def score_block(self, models: Arrays, tests: Batch) -> Array:
        counts, sums = tests.statistics["counts"], tests.statistics["sums"]
        if self.backend.form == "jfa":
            sums = sums - counts[:, :, None] * self.backend.session_offsets(tests.arrays)
        return models["weights"] @ sums.reshape(len(tests), -1).T / counts.sum(axis=1, dtype=np.float64)
