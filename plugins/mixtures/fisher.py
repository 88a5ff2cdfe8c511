"""Fisher vectors (Perronnin, Sánchez and Mensink, 2010), evened out across components.

With z = (frame - mean) / deviation and the posteriors p of one component, whose sum is n, its block is

    b = [sum p z, sum p (z^2 - 1) / sqrt(2)] / (n + relevance),   scaled to   b weight^(1/4) / sqrt(|b|).

Under the UBM both halves have the same variance. The root keeps a few components that are far off, as happens with
a strange sound or channel, from deciding a comparison.
"""

import numpy as np
from pydantic import PositiveFloat

from evalkit.components import Array, Batch, Frames, VectorBackend


class Fisher(VectorBackend):
    """How an example's means and variances differ from the UBM's, with no component allowed to dominate."""

    name = "fisher"
    ubm_forms = ("gmm",)

    relevance: PositiveFloat = 16
    """The frames at which a component's differences count half."""

    def embed_batch(self, batch: Batch) -> Array:
        return np.concatenate([self._of_group(group) for group in batch.frame_groups()])

    def embed(self, frames: Frames) -> Array:
        return self._of_group([frames])[0]

    def _of_group(self, examples: list[Frames]) -> Array:
        kernel, ubm = self.ubm.kernel, self.ubm.state
        found = [kernel.statistics(frames, squares=True) for frames in examples]
        variances, weights = ubm["variances"].astype(np.float32), ubm["weights"].astype(np.float32)
        counts = np.array([each.counts for each in found])[:, :, None]
        shifts = np.array([each.sums for each in found]) / np.sqrt(variances)
        spreads = (np.array([each.squares for each in found]) / variances - counts) * np.float32(0.5**0.5)
        blocks = np.concatenate([shifts, spreads], axis=2) / (counts + np.float32(self.relevance))
        lengths = np.maximum(np.sqrt(np.vecdot(blocks, blocks)), 1e-12)
        blocks *= (weights**0.25 / np.sqrt(lengths))[:, :, None]
        return blocks.reshape(len(examples), -1)
