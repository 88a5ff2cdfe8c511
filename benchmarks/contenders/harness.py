"""What contenders share. It runs in the toolkits' own interpreters, so it never imports evalkit.

A contender is a module with a function for each stage. That gets ready, times its work, and names its answers.
"""

import math
import multiprocessing
import os
import statistics
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

Array = NDArray[Any]
Answers = Mapping[str, Any]

CORES = 2
REPEATS = 3
CHECKED = 2  # files or models whose frames or means are compared
RATE, FRAME, HOP, FFT, FILTERS, CEPSTRA = 8000, 240, 120, 256, 27, 12
LOUDEST_DB, VAD_RANGE_DB = -20, 30
RASTA = ([0.2, 0.1, 0, -0.1, -0.2], [1, -0.98])
ITERATIONS, VARIANCE_FLOOR, RELEVANCE, JFA_RELEVANCE, TOP, SVM_COST = 20, 0.01, 16, 8, 5, 100
MISS_COST, FALSE_ALARM_COST = 0.1, 0.99


@dataclass
class Data:
    """Each input array is an attribute, mapped from its file."""

    folder: Path
    scratch: Path = field(default_factory=Path)
    place: Path = field(default_factory=Path)

    def __getattr__(self, name: str) -> Array:
        if name.startswith("_"):
            raise AttributeError(name)
        vars(self)[name] = values = np.asarray(np.load(self.folder / f"{name}.npy", mmap_mode="r"))
        return values

    @property
    def files(self) -> list[Path]:
        return [self.folder / "audio" / name for name in self.audio_names]

    @property
    def frames(self) -> Array:
        return self.background.reshape(-1, self.background.shape[-1])

    @property
    def ubm(self) -> dict[str, Array]:
        return {name: getattr(self, name) for name in ("weights", "means", "variances", "global_variance")}


@dataclass
class Timed:
    seconds: float
    output: Any
    share: float = 1

    def answers(self, answers: Answers) -> Answers:
        return {"seconds": self.seconds / self.share, "share": self.share, **answers}


def timed(work: Callable[[], Any], share: float = 1) -> Timed:
    """The median of the same number of tries for every contender."""
    times: list[float] = []
    for _ in range(REPEATS):
        output = None  # frees the last repeat's memory
        start = time.perf_counter()
        output = work()
        times.append(time.perf_counter() - start)
    return Timed(statistics.median(times), output, share)


class Workers:
    """A forked process for each core, with one BLAS thread. A call gives work(core, *arguments) from each."""

    work: Callable[..., Any]

    def __init__(self, work: Callable[..., Any]) -> None:
        Workers.work = work
        with threadpool_limits(1):
            self._pool = multiprocessing.get_context("fork").Pool(CORES)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._pool.terminate()

    def __call__(self, *arguments: Any) -> list[Any]:
        return self._pool.starmap(_work, [(core, *arguments) for core in range(CORES)], chunksize=1)


def _work(*arguments: Any) -> Any:
    return Workers.work(*arguments)


def part(items: Any, core: int) -> Any:
    return items[len(items) * core // CORES : len(items) * (core + 1) // CORES]


def blocks(frames: Array, size: int) -> Iterator[Array]:
    return (frames[start : start + size] for start in range(0, len(frames), size))


def sample_size(count: int, share: float) -> int:
    return min(count, CORES * max(CHECKED, math.ceil(count * share / CORES)))


def timed_each(work: Callable[[int], Any], count: int, share: float = 1, keep: int | None = None) -> Timed:
    """work(item) for a share of the items, on all cores. Only the first `keep` outputs need to come back."""
    items = range(sample_size(count, share))
    with Workers(lambda core: [work(item) for item in part(items, core)][:keep]) as workers:
        found = timed(workers, len(items) / count)
    found.output = [output for outputs in found.output for output in outputs][:keep]
    return found


def standardised(frames: Array) -> Array:
    return (frames - frames.mean(axis=0)) / frames.std(axis=0)


def em_changes(data: Data, weights: Array, means: Array, variances: Array) -> Answers:
    """A trained UBM moves little, so comparing the models themselves would pass one that did nothing."""
    new = {"weights": weights, "means": means, "variances": variances}
    return {f"change of {name}": values - data.ubm[name] for name, values in new.items()}


def distortion(data: Data, centroids: Array) -> Answers:
    """The mean squared distance to the nearest centroid, over all frames."""
    centroids = np.asarray(centroids, np.float32)
    norms = (centroids**2).sum(axis=1)
    sums = [(norms - 2 * x @ centroids.T).min(axis=1).sum() + np.vdot(x, x) for x in blocks(data.frames, 1024)]
    return {"distortion": np.sum(sums, dtype=np.float64) / len(data.frames)}


def covariance_probes(data: Data, loadings: Array) -> Answers:
    matrix = loadings.reshape(len(data.probes), -1)
    return {"T T' on probes": matrix @ (matrix.T @ data.probes)}


def spans(data: Data, *loadings: Array) -> Answers:
    """The probes' projections on the columns of V and of U."""
    bases = [np.linalg.qr(each.reshape(len(data.probes), -1).astype(np.float64))[0] for each in loadings]
    return {f"span of {name}": basis @ (basis.T @ data.probes) for name, basis in zip("VU", bases, strict=True)}


def versions(*distributions: str) -> str:
    return ", ".join(f"{name} {version(name)}" for name in distributions)


def main(stages: Sequence[Callable[[Data], Answers]], describe: Callable[[Data], str]) -> None:
    name, *paths = sys.argv[1:]
    data = Data(*map(Path, paths))
    os.chdir(data.scratch)  # some toolkits write files and logs where they run
    answers = {stage.__name__: stage for stage in stages}[name](data)
    np.savez(data.scratch / "result.npz", version=describe(data), **answers)
