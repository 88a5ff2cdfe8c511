"""MAP adaptation of a GMM (Reynolds, Quatieri and Dunn, 2000) or of a codebook (Hautamäki and others, 2008)."""

import numpy as np
from pydantic import Field

from evalkit.components import Arrays, Backend, Batch, Frames, stack
from evalkit.errors import InputError

VARIANCE_FLOOR = 0.01


class Map(Backend):
    """Moves each component of the UBM towards the speaker's frames, by n / (n + relevance) for n frames."""

    name = "map"
    ubm_forms = ("gmm", "codebook")

    relevance: float = Field(16, gt=0)
    """Frames at which a component moves halfway."""
    adapt_weights: bool = False
    """Also adapt a GMM's weights."""
    adapt_variances: bool = False
    """Also adapt a GMM's variances."""

    @property
    def form(self) -> str:
        if self.ubm.form != "gmm" and (self.adapt_weights or self.adapt_variances):
            raise InputError("a codebook has no weights or variances to adapt")
        return self.ubm.form

    def enroll(self, batch: Batch) -> Arrays:
        """A model's "offsets" are its means minus the UBM's; it has "weights" and "variances" if they are adapted."""
        return stack(self._adapt(frames) for frames in batch.each_frames())

    def _adapt(self, frames: Frames) -> Arrays:
        """With a = n / (n + r), and moments about the UBM's mean: each moment = a E[moment] + (1 - a) UBM's."""
        found = self.ubm.kernel.statistics(frames, squares=self.adapt_variances)
        ubm = self.ubm.state
        total = found.counts + np.float32(self.relevance)
        model = {"offsets": found.sums / total[:, None]}
        if self.adapt_weights:
            weights = (found.counts**2 / len(frames) + self.relevance * ubm["weights"]) / total
            model["weights"] = (weights / weights.sum()).astype(np.float32)
        if self.adapt_variances:
            variances = (found.squares + self.relevance * ubm["variances"]) / total[:, None] - model["offsets"] ** 2
            overall = ubm.get("global_variance", ubm["weights"] @ ubm["variances"])  # the form promises neither
            floor = getattr(self.ubm, "variance_floor", VARIANCE_FLOOR) * overall
            model["variances"] = np.maximum(variances, floor).astype(np.float32)
        return model
