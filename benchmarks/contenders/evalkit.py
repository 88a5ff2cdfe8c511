"""evalkit's components, in the engine's batches and on its executor. Every repeat binds them anew."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from evalkit import Batch, Dataset, component, read_audio
from evalkit.chain.handles import Handle, load_rows
from evalkit.chain.store import Executor, silent
from evalkit.chain.training import run_pass
from evalkit.components import Arrays, Pass, Roc
from evalkit.cost import Cost
from evalkit.engine.examples import FEWER_PIECES, PART, Examples
from evalkit.engine.executor import single_threaded_blas, threads

from . import harness
from .harness import CHECKED, CORES, RATE, Answers, Array, Data, timed

EXECUTOR: Executor  # set while the benchmark runs


def _splits(count: int, frames: int, speakers: Array | None = None) -> list[slice]:
    """The engine's batches for this many examples."""
    parts = np.zeros(count, PART)
    parts["row"], parts["count"], parts["speaker"] = np.arange(count), frames, 0 if speakers is None else speakers
    batches = Examples.singles(parts).batches(*((False,) if speakers is None else (True, FEWER_PIECES)))
    return [slice(batch.parts["row"][0], batch.parts["row"][-1] + 1) for batch in batches]


def _each(work: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
    return list(EXECUTOR.map("", [partial(work, item) for item in items]))


def _frame_batches(recordings: Array) -> list[Batch]:
    return [Batch.of(list(recordings[rows])) for rows in _splits(*recordings.shape[:2])]


def _statistics_batches(counts: Array, sums: Array, speakers: Array) -> list[Batch]:
    return [
        Batch.of(statistics={"counts": counts[rows], "sums": sums[rows]}, speakers=speakers[rows] + 1)
        for rows in _splits(len(counts), round(counts[0].sum()), speakers)
    ]


def _sweep(trainable: Any, batches: list[Batch], step: Pass) -> Arrays:
    return run_pass(EXECUTOR, Handle.of(trainable), Dataset(batches), step, lambda: None)


def _sizes(data: Data) -> Arrays:
    return {"frames": np.array(len(data.frames)), "recordings": np.array(len(data.background))}


def _gmm(data: Data) -> Any:
    return component("gmm").bind(data.ubm)


def _from_files(data: Data, extractor: Any) -> harness.Timed:
    files = data.files

    def extract(rows: slice) -> list[Array]:
        return [extractor.extract(read_audio(path).samples, RATE) for path in files[rows]][:CHECKED]

    return timed(lambda: _each(extract, _splits(len(files), 2000))[0])


def mfcc(data: Data) -> Answers:
    found = _from_files(
        data, component("mfcc", rasta=False, deltas=0, normalize="none", vad_range_db=300, vad_floor_db=-300)
    )
    cepstra = np.concatenate(found.output)
    return found.answers({"cepstra": cepstra, "standardised cepstra": harness.standardised(cepstra)})


def frontend(data: Data) -> Answers:
    found = _from_files(data, component("mfcc"))
    plain = [component("mfcc", rasta=False).extract(read_audio(path).samples, RATE) for path in data.files[:CHECKED]]
    return found.answers({"features": np.concatenate(found.output), "features without RASTA": np.concatenate(plain)})


def em(data: Data) -> Answers:
    gmm, batches = _gmm(data), _frame_batches(data.background)
    state = {**data.ubm, **_sizes(data)}
    found = timed(lambda: _sweep(gmm.bind(state), batches, gmm.passes()[-1]))
    return found.answers(harness.em_changes(data, *(found.output[name] for name in ("weights", "means", "variances"))))


def kmeans(data: Data) -> Answers:
    vq, batches = component("vq", iterations=harness.ITERATIONS), _frame_batches(data.background)

    def train() -> Array:
        state = {**data.ubm, "means": data.first_centroids.astype(np.float64), **_sizes(data)}
        for step in vq.passes():
            state = _sweep(vq.bind(state), batches, step)
        return state["means"]

    found = timed(train)
    return found.answers(harness.distortion(data, found.output))


def adapt(data: Data) -> Answers:
    backend, gmm, batches = component("map"), _gmm(data), _frame_batches(data.enrolments)
    found = timed(lambda: _each(backend.bind(ubm=gmm.bind()).enroll, batches))
    return found.answers({"offsets": found.output[0]["offsets"][:CHECKED]})


def _scores(data: Data, untrained: Any, ubm: Any, offsets: Array) -> Answers:
    enrolled = [Batch.of(arrays={"offsets": offsets[rows]}) for rows in _splits(*data.enrolments.shape[:2])]
    tests = [(Batch.of(list(data.tests[rows])), data.trials[rows]) for rows in _splits(*data.tests.shape[:2])]
    backend = component("map")

    def score() -> Array:
        scorer = untrained.bind(backend=backend.bind(ubm=ubm.bind()))
        parts = _each(scorer.enroll, enrolled)
        models = load_rows([Batch.of(arrays=part) for part in parts])

        def score_batch(test: tuple[Batch, Array]) -> Array:
            batch, trials = test
            return scorer.score_trials(models, batch, trials.ravel(), np.arange(trials.size) // trials.shape[1])

        return np.concatenate(_each(score_batch, tests)).reshape(data.trials.shape)

    found = timed(score)
    return found.answers({"scores": found.output})


def top5(data: Data) -> Answers:
    answers = _scores(data, component("llr", top=harness.TOP), _gmm(data), data.mean_offsets)
    return {**answers, "preselected scores": answers["scores"]}


def exact(data: Data) -> Answers:
    return _scores(data, component("llr", top="all"), _gmm(data), data.mean_offsets)


def vq(data: Data) -> Answers:
    return _scores(data, component("mse"), component("vq").bind({"means": data.centroids}), data.centroid_offsets)


def _ivector(data: Data) -> tuple[Any, list[Batch]]:
    backend = component("ivector", rank=data.total_loadings.shape[2])
    batches = _statistics_batches(data.mirrored_counts, data.mirrored_sums, data.speakers)
    return backend.bind({"loadings": data.total_loadings}, ubm=_gmm(data)), batches


def ivector_em(data: Data) -> Answers:
    backend, batches = _ivector(data)
    found = timed(lambda: _sweep(backend.bind(), batches, backend.passes()[0]))
    return found.answers(harness.covariance_probes(data, found.output["loadings"]))


def ivectors(data: Data) -> Answers:
    backend, batches = _ivector(data)
    found = timed(lambda: _each(backend.bind().embed_batch, batches))
    return found.answers({"i-vectors": np.concatenate(found.output)})


def jfa(data: Data) -> Answers:
    backend = component("jfa", iterations=1, residual="relevance", relevance=harness.JFA_RELEVANCE)
    steps, batches = backend.passes(), _statistics_batches(data.counts, data.sums, data.speakers)
    state = {steps[0].name: data.speaker_loadings, steps[1].name: data.session_loadings}
    backend = backend.bind(state, ubm=_gmm(data))
    found = timed(lambda: [_sweep(backend.bind(), batches, step)[step.name] for step in steps])
    return found.answers(harness.spans(data, *found.output))


def svm(data: Data) -> Answers:
    untrained = component("svm", cost=harness.SVM_COST)
    impostors = Dataset.of(vectors=data.impostors, speakers=1 + np.arange(len(data.impostors)))
    batches = [Batch.of(vectors=data.targets[rows]) for rows in _splits(len(data.targets), 8000)]

    def train() -> tuple[Any, list[Arrays]]:
        scorer = untrained.bind(untrained.start(impostors))
        return scorer, _each(scorer.enroll, batches)

    found = timed(train)
    scorer, parts = found.output
    scores = [scorer.score_block(models, Batch.of(vectors=data.test_vectors)) for models in parts]
    return found.answers({"SVM scores": np.concatenate(scores)})


def _metrics(data: Data, *names: str) -> Answers:
    metrics, scores, labels = [component(name) for name in names], data.scores, data.labels

    def measure() -> Answers:
        roc = Roc.of(scores, labels)
        return {metric.label: metric.measure(roc, Cost()) for metric in metrics}

    found = timed(measure)
    return found.answers(found.output)


def eer(data: Data) -> Answers:
    return _metrics(data, "eer", "min_dcf")


def min_cllr(data: Data) -> Answers:
    return _metrics(data, "min_cllr")


if __name__ == "__main__":
    with single_threaded_blas(), threads(CORES, silent) as EXECUTOR:
        harness.main(
            [mfcc, frontend, em, kmeans, adapt, top5, exact, vq, ivector_em, ivectors, jfa, svm, eer, min_cllr],
            lambda data: harness.versions("evalkit-speaker", "numpy", "scipy"),
        )
