"""The inputs that all contenders share: made when first needed, and kept as .npy files."""

import json
import math
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np
import soundfile

import evalkit
from benchmarks.contenders.harness import FRAME, HOP, LOUDEST_DB, RELEVANCE, Data
from benchmarks.corpus import RATE, Shape, cut, load_voices, write_corpus
from evalkit import Batch, Dataset
from evalkit.components import Array, stack
from evalkit.protocol import load_protocol

FRAMES_PER_MINUTE = 60 * RATE // HOP
ENROLMENT_FRAMES, TEST_FRAMES = 8_000, 2_000


class Inputs:
    def __init__(self, work: Path, scale: float, speech: Path | None) -> None:
        source = "synthetic" if speech is None else "-".join(speech.resolve().with_suffix("").parts[-2:])
        self.folder = work.resolve() / f"{source}-{scale:g}"
        self.folder.mkdir(parents=True, exist_ok=True)
        self.scale, self.speech, self.data = scale, speech, Data(self.folder)
        self.shape = Shape().scaled(scale)
        self.background_minutes = self.count(110, 5)

    def count(self, full: int, least: int) -> int:
        return max(least, round(full * self.scale))

    def require(self, group: str) -> None:
        if not (done := self.folder / f"{group}.done").exists():
            for name, values in getattr(self, f"_make_{group}")(np.random.default_rng(0)).items():
                np.save(self.folder / f"{name}.npy", values)
            done.touch()

    @cached_property
    def _voices(self) -> list[Array]:
        return load_voices(self.speech, self.scale)

    @cached_property
    def _features(self) -> list[Array]:
        return [evalkit.component("mfcc").extract(voice, RATE) for voice in self._voices]

    def _cuts(self, count: int, frames: int, rng: np.random.Generator) -> Array:
        out = np.empty((count, frames, self._features[0].shape[1]), np.float32)
        for row in range(count):
            out[row] = cut(self._features[row % len(self._features)], frames, rng)
        return out

    def _make_audio(self, rng: np.random.Generator) -> dict[str, Array]:
        """16-bit WAV, which every toolkit reads. With one peak level, a fixed VAD threshold equals a relative one."""
        names = [f"{number}.wav" for number in range(self.count(120, 4))]
        (self.folder / "audio").mkdir(exist_ok=True)
        for number, name in enumerate(names):
            samples = cut(self._voices[number % len(self._voices)], 30 * RATE, rng)
            loudest = np.lib.stride_tricks.sliding_window_view(samples, FRAME)[::HOP].std(axis=1, ddof=1).max()
            soundfile.write(self.folder / "audio" / name, samples * (10 ** (LOUDEST_DB / 20) / loudest), RATE)
        return {"audio_names": np.array(names), "audio_seconds": np.array(30 * len(names))}

    def _make_background(self, rng: np.random.Generator) -> dict[str, Array]:
        recordings = self._cuts(
            len(self._features), self.background_minutes * FRAMES_PER_MINUTE // len(self._features), rng
        )
        data, vq = Dataset.of(list(recordings)), evalkit.component("vq")
        ubm = evalkit.train(evalkit.component("gmm"), data).state
        return {
            "background": recordings,
            "first_centroids": vq.start(data)["means"].astype(np.float32),
            "centroids": evalkit.train(vq, data).state["means"],
            **{name: ubm[name] for name in ("weights", "means", "variances", "global_variance")},
        }

    def _make_trials(self, rng: np.random.Generator) -> dict[str, Array]:
        self.require("background")
        shape = self.shape
        enrolments = self._cuts(shape.models, ENROLMENT_FRAMES, rng)
        gmm, vq = (
            evalkit.component("gmm").bind(self.data.ubm),
            evalkit.component("vq").bind({"means": self.data.centroids}),
        )
        adapted = {
            name: evalkit.component("map").bind(ubm=ubm).enroll(Batch.of(list(enrolments)))["offsets"]
            for name, ubm in (("mean_offsets", gmm), ("centroid_offsets", vq))
        }
        return {
            "enrolments": enrolments,
            "tests": self._cuts(shape.tests, TEST_FRAMES, rng),
            "trials": np.argsort(rng.random((shape.tests, shape.models)))[:, : shape.models_per_test],
            **adapted,
        }

    def _statistics(self, voices: Array, rng: np.random.Generator) -> dict[str, Array]:
        """Of a recording by each of these voices. Cuts overlap, so each gets noise of its own."""
        self.require("background")
        gmm = evalkit.component("gmm").bind(self.data.ubm)
        cuts = (cut(self._features[voice], TEST_FRAMES, rng) for voice in voices)
        return stack(gmm.statistics(frames + 0.3 * rng.standard_normal(frames.shape, np.float32)) for frames in cuts)

    def _make_statistics(self, rng: np.random.Generator) -> dict[str, Array]:
        recordings = 2 * self.count(500, 15)
        speakers = np.arange(recordings) * math.ceil(recordings / 3) // recordings
        found = self._statistics(speakers % len(self._features), rng)
        found["counts"] += 1e-4  # SIDEKIT cannot solve for a component that saw no frames
        counts, sums = found["counts"][: recordings // 2], found["sums"][: recordings // 2]

        def loadings(rank: int, least: int) -> Array:
            rank = self.count(rank, least)
            return rng.standard_normal((*sums.shape[1:], rank), np.float32) * np.float32(0.1 / np.sqrt(rank))

        return {
            **found,
            "speakers": speakers,
            # Kaldi's i-vector training also moves the UBM's means. On statistics that sum to zero, they stay.
            "mirrored_counts": np.concatenate([counts, counts]),
            "mirrored_sums": np.concatenate([sums, -sums]),
            "total_loadings": loadings(400, 12),
            "speaker_loadings": loadings(300, 9),
            "session_loadings": loadings(100, 3),
            "probes": rng.standard_normal((sums[0].size, 4)),
        }

    def _make_vectors(self, rng: np.random.Generator) -> dict[str, Array]:
        half = len(self._features) // 2

        def supervectors(count: int, first_voice: int) -> Array:
            found = self._statistics(first_voice + np.arange(count) % half, rng)
            offsets = found["sums"] / (found["counts"][:, :, None] + RELEVANCE) / np.sqrt(self.data.variances)
            return offsets.reshape(count, -1).astype(np.float32)

        return {
            "impostors": supervectors(self.count(1000, 30), 0),
            "targets": supervectors(self.shape.models, half),
            "test_vectors": supervectors(8, half),
        }

    def _make_scores(self, rng: np.random.Generator) -> dict[str, Array]:
        labels = rng.random(self.count(10_000_000, 200_000)) < 2_982 / 39_259
        return {"scores": rng.standard_normal(len(labels)) + 3 * labels, "labels": labels}

    def _make_corpus(self, rng: np.random.Generator) -> dict[str, Array]:
        """The whole run's audio, and in corpus.json how much work it holds for each stage."""
        half = len(self._voices) // 2
        share = sum(map(len, self._features[:half])) * HOP / sum(map(len, self._voices[:half]))
        files = 8 * math.ceil(1.05 * self.background_minutes / share / 8)  # of two minutes, for two genders
        shape = replace(self.shape, background=files)
        protocol = load_protocol(write_corpus(self.folder / "corpus", self._voices, shape))

        mfcc, table = evalkit.component("mfcc"), protocol.recordings
        sounds = (evalkit.read_audio(path) for path in protocol.audio["path"])
        frames = np.array([len(mfcc.extract(sound.samples, RATE)) for sound in sounds])
        background, models, tests = ((table["set"] == name).to_numpy() for name in ("background", "model", "test"))
        female = (table["gender"] == "f").to_numpy()
        least = min(frames[background & female].sum(), frames[background & ~female].sum())
        minutes = min(self.background_minutes, int(least // FRAMES_PER_MINUTE))
        sizes = {
            "audio_seconds": files * shape.background_seconds
            + shape.models * shape.model_seconds
            + shape.tests * shape.test_seconds,
            "background_minutes": minutes,
            "background_frames": 2 * minutes * FRAMES_PER_MINUTE,
            "enrolment_frames": int(frames[models].sum()),
            "test_frames": int(frames[tests].sum()),
            "trials": shape.tests * shape.models_per_test,
        }
        (self.folder / "corpus.json").write_text(json.dumps(sizes))
        return {}
