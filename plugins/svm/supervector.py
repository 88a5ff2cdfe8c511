"""GMM mean supervectors."""

import numpy as np
from pydantic import PositiveFloat

from evalkit.components import Array, Batch, VectorBackend


class Supervector(VectorBackend):
    """MAP-adapted means minus the UBM's means, as one vector."""

    name = "supervector"
    ubm_forms = ("gmm",)
    uses_statistics = True
    streams = True

    relevance: PositiveFloat = 8
    """The MAP relevance factor: the frames at which a mean moves halfway to the data."""
    scale: bool = False
    """Multiply by sqrt(weight / variance), so that dot products give the KL-divergence kernel."""

    def embed_batch(self, batch: Batch) -> Array:
        offsets = batch.statistics["sums"] / (batch.statistics["counts"][:, :, None] + self.relevance)
        if self.scale:
            offsets *= np.sqrt(self.ubm.state["weights"][:, None] / self.ubm.state["variances"])
        return offsets.reshape(len(batch), -1)
