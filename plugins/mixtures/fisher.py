"""Fisher vectors (Perronnin, Sánchez and Mensink, 2010), evened out across components.

With z = (frame - mean) / deviation and the posteriors p of one component, whose sum is n, its block is

    b = [sum p z, sum p (z^2 - 1) / sqrt(2)] / (n + relevance),   scaled to   b weight^(1/4) / sqrt(|b|).

Under the UBM both halves have the same variance. The root keeps a few components that are far off, as happens with
a strange sound or channel, from deciding a comparison.
"""

import numpy as np
from pydantic import PositiveFloat

from evalkit.components import Array, Frames, VectorBackend


class Fisher(VectorBackend):
    """How an example's means and variances differ from the UBM's, with no component allowed to dominate."""

    name = "fisher"
    ubm_forms = ("gmm",)

    relevance: PositiveFloat = 16
    """The frames at which a component's differences count half."""

    def embed(self, frames: Frames) -> Array:
        found, ubm = self.ubm.kernel.statistics(frames, squares=True), self.ubm.state
        counts = found.counts[:, None]
        shifts = found.sums / np.sqrt(ubm["variances"])
        spreads = (found.squares / ubm["variances"] - counts) / np.sqrt(2)
        blocks = np.hstack([shifts, spreads]) / (counts + self.relevance)
        lengths = np.maximum(np.linalg.norm(blocks, axis=1), 1e-12)
        return (blocks * (ubm["weights"] ** 0.25 / np.sqrt(lengths))[:, None]).astype(np.float32).ravel()
