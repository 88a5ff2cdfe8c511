"""What is timed, against whom, with which goal; and how answers are compared."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from benchmarks.contenders.harness import ITERATIONS, TOP, Data
from evalkit.components import Array


@dataclass(frozen=True)
class Stage:
    title: str
    inputs: str
    rivals: tuple[str, ...]
    toolkit_goal: float | None = None
    numpy_goal: float | None = None
    flops: Callable[[Data], float] | None = None
    """Of the plain dense method's matrix products and factorisations. Work that is skipped still counts."""


def _likelihoods(data: Data, frames: Array) -> float:
    components, dims = data.means.shape
    return 2 * frames[..., 0].size * components * (2 * dims + 1)


def _shifts(data: Data, components: int) -> float:
    """Of a linear term for that many components, on every test frame."""
    return 2 * data.tests[..., 0].size * components * (data.means.shape[1] + 1)


def _em_flops(data: Data) -> float:
    return _likelihoods(data, data.background)


def _map_flops(data: Data) -> float:
    return _likelihoods(data, data.enrolments)


def _top_flops(data: Data) -> float:
    return _likelihoods(data, data.tests) + _shifts(data, TOP * data.trials.shape[1])


def _exact_flops(data: Data) -> float:
    return _likelihoods(data, data.tests) + _shifts(data, len(data.means) * data.trials.shape[1])


def _vq_flops(data: Data) -> float:
    return _shifts(data, len(data.means) * (1 + data.trials.shape[1]))


def _extraction_flops(data: Data) -> float:
    (components, dims, rank), recordings = data.total_loadings.shape, len(data.counts)
    return components * dims * rank**2 + recordings * (components * rank * (rank + 2 * dims) + rank**3 / 3)


STAGES = {
    "mfcc": Stage("MFCC from files", "audio", ("numpy", "kaldi", "librosa"), 2, 1.3),
    "frontend": Stage("Front end from files", "audio", ("numpy", "kaldi", "librosa")),
    "em": Stage("EM iteration", "background", ("numpy", "sidekit", "kaldi"), 15, 2.2, _em_flops),
    "kmeans": Stage(
        f"k-means, {ITERATIONS} iterations (our early ones see fewer frames)",
        "background",
        ("numpy", "faiss", "sklearn"),
        2,
        2,
    ),
    "adapt": Stage("Statistics and MAP", "trials", ("numpy", "sklearn", "sidekit"), 15, 2.2, _map_flops),
    "top5": Stage("Top-5 scoring", "trials", ("numpy", "kaldi"), 20, 2.5, _top_flops),
    "exact": Stage("Exact scoring", "trials", ("numpy", "sidekit"), 7, 1.6, _exact_flops),
    "vq": Stage("VQ scoring", "trials", ("numpy", "faiss"), 2, 2, _vq_flops),
    "ivector_em": Stage("i-vector EM iteration", "statistics", ("kaldi",), 10),
    "ivectors": Stage("i-vector extraction", "statistics", ("kaldi",), 10, None, _extraction_flops),
    "jfa": Stage("JFA iteration, V and U", "statistics", ("sidekit",), 10),
    "svm": Stage("An SVM per model", "vectors", ("sklearn",), 2),
    "eer": Stage("EER with minDCF", "scores", ("numpy", "bob"), 4),
    "min_cllr": Stage("minCllr", "scores", ("numpy", "llreval"), 15),
    "run": Stage("Whole run, SPHERE to table", "corpus", (), 20, 4),
    "one_core": Stage("Whole run at --jobs 1", "corpus", ()),
}
RUN_PARTS = ("frontend", "kmeans", "em", "adapt", "top5", "eer")


def run_parts(data: Data, sizes: dict[str, float]) -> dict[str, float]:
    """How many times the whole run does each stage's work, with 5 k-means and 10 EM iterations."""
    backgrounds = sizes["background_frames"] / data.background[..., 0].size
    return {
        "frontend": sizes["audio_seconds"] / float(data.audio_seconds),
        "kmeans": 5 / ITERATIONS * backgrounds,
        "em": 10 * backgrounds,
        "adapt": sizes["enrolment_frames"] / data.enrolments[..., 0].size,
        "top5": sizes["test_frames"] / data.tests[..., 0].size,
        "eer": sizes["trials"] / len(data.scores),
    }


@dataclass(frozen=True)
class Check:
    tolerance: float
    """Of the difference's root mean square, over that of evalkit's answer."""
    note: str = ""


CHECKS = {
    "cepstra": Check(1e-3),
    "standardised cepstra": Check(
        0.3,
        "Kaldi filters the power spectrum, not the magnitude, so its cepstra are only alike: each is standardised "
        "first.",
    ),
    "features": Check(1e-3),
    "features without RASTA": Check(
        0.3,
        "Kaldi has no RASTA, so it does less work, and is compared with evalkit's front end without it. The VAD must "
        "keep as many frames.",
    ),
    "change of weights": Check(1e-2),
    "change of means": Check(1e-2),
    "change of variances": Check(1e-2),
    "distortion": Check(
        5e-3,
        "k-means starts from the same centroids. evalkit's early iterations see a part of the frames, so the "
        "distortion on all frames is compared, not the centroids.",
    ),
    "offsets": Check(1e-3),
    "scores": Check(1e-4),
    "preselected scores": Check(
        3e-3,
        "Where a frame's fifth component is numbered four above its first, Kaldi scores that range and not "
        "the chosen ones, so its top-5 scores have a wider limit.",
    ),
    "T T' on probes": Check(
        1e-3,
        "Kaldi keeps the UBM's means in one more column of T and rotates T, so T T' is compared. It is given each "
        "recording's statistics as one weighted frame per component, and its time includes its model and accumulator "
        "files.",
    ),
    "i-vectors": Check(1e-3),
    "span of V": Check(
        1e-3,
        "SIDEKIT's minimum divergence multiplies by the other Cholesky factor, so the spans of V and U are compared. "
        "Its time leaves out the speaker offsets that U is trained around; evalkit's includes them.",
    ),
    "span of U": Check(1e-3),
    "SVM scores": Check(5e-3),
    "EER": Check(1e-3, "bob.measure takes the EER at the nearest threshold; evalkit interpolates."),
    "minDCF": Check(1e-9),
    "minCllr": Check(1e-9),
}


def difference(answer: Array, reference: Array, sampled: bool) -> float:
    """A contender that ran on a sample gives the first rows only."""
    reference = reference[: len(answer)] if sampled else reference
    if answer.shape != reference.shape or not answer.size:
        return np.inf
    return float(np.linalg.norm(answer - reference) / np.linalg.norm(reference))
