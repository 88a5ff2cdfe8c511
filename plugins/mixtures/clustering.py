"""What the GMM and the codebook share: seeded starts, sweeps over frames, and the remedy for empty components."""

from collections.abc import Iterator
from typing import Self

import numpy as np
from pydantic import Field

from evalkit import kernels, limits
from evalkit.components import Array, Arrays, Batch, Dataset, Frames, Pass, Ubm
from evalkit.errors import InputError

SWEEP_FRAMES = 16_384  # short recordings are joined up to this, since each kernel call has a fixed cost
START_FRAMES_PER_COMPONENT = 16
PLENTY_OF_RECORDINGS = 1_000
SPLIT_DEVIATIONS = 0.2


class Clustering(Ubm):
    """Its state has "weights", "means" and "variances" (components, dims), and facts of the background."""

    components: int = Field(512, ge=1, le=limits.COMPONENTS)
    """Number of components."""
    early_frames: int | None = Field(200, ge=1)
    """Frames per component that all but the last iterations see, if there are more; none means all frames."""
    full_iterations: int = Field(4, ge=1)
    """Last iterations, which see every frame."""
    min_count: float = Field(0.5, gt=0)
    """A component with fewer frames than this is replaced by one half of the largest."""

    def resolve(self, data: Dataset) -> Self:
        if (frames := int(data.lengths.sum())) < self.components:
            raise InputError(
                f"{self.components:,} components need at least as many background frames, but there are {frames:,}. "
                "Lower ubm.components or add background speech."
            )
        return self

    def start(self, data: Dataset) -> Arrays:
        """Random frames as the means."""
        sample = data.sample_frames(START_FRAMES_PER_COMPONENT * max(self.components, 512)).astype(np.float64)
        variance = sample.var(axis=0)
        variance[variance == 0] = 1  # a constant dimension has no scale of its own to floor against
        return {
            "weights": np.full(self.components, 1 / self.components),
            "means": sample[data.rng().choice(len(sample), self.components, replace=False)],
            "variances": np.tile(variance, (self.components, 1)),
            "global_variance": variance,
            "frames": np.array(data.lengths.sum()),
            "recordings": np.array(len(data)),
        }

    @property
    def kernel(self) -> kernels.Gaussians | kernels.Codebook:
        raise NotImplementedError

    def statistics(self, frames: Frames) -> Arrays:
        """Zeroth-order "counts", and first-order "sums" of frame - mean."""
        found = self.kernel.statistics(frames)
        return {"counts": found.counts, "sums": found.sums}

    def accumulate(self, batch: Batch, step: Pass) -> Arrays:
        kernel = kernels.Codebook(self.state["means"]) if step.name == "k-means" else self.kernel
        shape = self.state["means"].shape
        totals = {
            "counts": np.zeros(shape[0]),
            "sums": np.zeros(shape),
            "squares": np.zeros(shape),
            "fit": np.zeros(()),
        }
        for frames in _swept_frames(batch, self._stride(step), int(self.state["recordings"]), step.iteration):
            for name, values in kernel.statistics(frames, squares=True)._asdict().items():
                totals[name] += values
        return totals

    def _stride(self, step: Pass) -> int:
        """Early iterations only move the means roughly, and neighbouring frames are much alike."""
        if self.early_frames is None or step.iteration >= len(self.passes()) - self.full_iterations:
            return 1
        return max(1, int(self.state["frames"]) // (self.early_frames * self.components))

    def reestimate(self, totals: Arrays, step: Pass, variance_floor: float) -> Arrays:
        """The maximum-likelihood update. The state's "fit" is per frame, under the model before the update."""
        counts = np.maximum(totals["counts"], 1e-10)
        shifts = totals["sums"] / counts[:, None]
        floor = variance_floor * self.state["global_variance"]
        variances = np.maximum(totals["squares"] / counts[:, None] - shifts**2, floor)
        means = self.state["means"] + shifts
        _split_largest(np.flatnonzero(counts < self.min_count), counts, means, variances, step.iteration)
        fit = np.asarray(totals["fit"] / counts.sum())
        return {**self.state, "weights": counts / counts.sum(), "means": means, "variances": variances, "fit": fit}


def _swept_frames(batch: Batch, stride: int, recordings: int, phase: int) -> Iterator[Frames]:
    """About one in `stride` of the batch's frames, in pieces of a convenient size.

    Of a corpus with plenty of recordings, some are passed over unread.
    """
    skip = max(1, min(stride, recordings // PLENTY_OF_RECORDINGS))
    stride //= skip
    pending: list[Frames] = []
    held = 0
    for frames in batch.take(range(phase % min(skip, len(batch)), len(batch), skip)).each_frames():
        pending.append(frames[phase % stride :: stride])
        phase -= len(frames)
        held += len(pending[-1])
        if held >= SWEEP_FRAMES:
            yield _joined(pending)
            pending = []
            held = 0
    if pending:
        yield _joined(pending)


def _joined(pieces: list[Frames]) -> Frames:
    """As bytes, since NumPy would hand the GIL over for every piece."""
    if len(pieces) == 1:
        return pieces[0]
    data = b"".join([piece.data if piece.flags.c_contiguous else piece.tobytes() for piece in pieces])
    return np.frombuffer(data, np.float32).reshape(-1, pieces[0].shape[1])


def _split_largest(empty: Array, counts: Array, means: Array, variances: Array, seed: int) -> None:
    """Each empty component takes half of the one with the most spread-out mass. In place."""
    rng = np.random.default_rng(seed)
    for component in empty:
        largest = np.argmax(counts * variances.sum(axis=1))
        nudge = SPLIT_DEVIATIONS * np.sqrt(variances[largest]) * rng.choice([-1, 1], means.shape[1])
        counts[[component, largest]] = counts[largest] / 2
        means[[component, largest]] = means[largest] + [nudge, -nudge]
        variances[component] = variances[largest]
