"""The kinds that can be tried with no partner: readers, augmenters, front ends, fusers and metrics."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from evalkit.analysis.measuring import call_metric
from evalkit.audio import Audio
from evalkit.audio.source import Source
from evalkit.components import Array, Augmenter, Evidence, FeatureExtractor, Fuser, Metric, Reader, Roc
from evalkit.cost import Cost
from evalkit.demo.voices import SAMPLE_RATE
from evalkit.engine.calls import calling, checked_arrays, fuse
from evalkit.engine.features import View, view_frames
from evalkit.errors import PluginError
from evalkit.protocol.corpus import read_corpus
from evalkit.protocol.lists import Lists
from evalkit.protocol.schema import CorpusSpec
from evalkit.tables import Table
from evalkit.testing.dummy import dummy_audio, dummy_scores, read_only
from evalkit.testing.subject import Learnt, Outputs, Subject, by_row, poor_ranking


class Reading(Subject):
    item, size = "sample", 1

    def __init__(self, component: Reader, sample: Path) -> None:
        super().__init__(component)
        self.path, self.folder = sample, sample if sample.is_dir() else sample.parent

    def outputs(self, learnt: Learnt, rows: Array) -> Outputs:
        reader, before = learnt.component, self._files()
        with calling(reader):
            if type(reader).recordings is Reader.recordings:
                table = Table.of(self.path, reader.trials(self.path))
                cells = table.cells.select(table.require("model"), table.require("test"))
            else:
                lists = Lists(self.folder, {"sample": self.folder})
                cells = read_corpus("sample", CorpusSpec(format=reader.name), reader, self.path, lists).recordings
            if self._files() != before:
                raise PluginError(f"wrote to {self.folder}, but a corpus is read-only")
        return {(f"the column '{column.name}'", 0): column.to_numpy().astype(str) for column in cells}

    def _files(self) -> dict[Path, int]:
        return {path: path.stat().st_mtime_ns for path in self.folder.rglob("*")}


class Augmenting(Subject):
    item = "sound"

    def __init__(self, component: Augmenter) -> None:
        super().__init__(component)
        self.sounds = list(dummy_audio().items())
        self.size = len(self.sounds)

    def outputs(self, learnt: Learnt, rows: Array) -> Outputs:
        found = {}
        for row in rows.tolist():
            name, samples = self.sounds[row]
            with calling(learnt.component, f"recording '{name}'"):
                altered = learnt.component.alter(samples, SAMPLE_RATE, np.random.default_rng(row))
                found["the altered signal", row] = checked_arrays({"samples": altered})["samples"]
                if np.ndim(altered) != 1:
                    raise PluginError(f"gave shape {np.shape(altered)}, not (samples,)")
        return found


class Extracting(Subject):
    item = "recording"

    def __init__(self, component: FeatureExtractor, stored: Sequence[Path]) -> None:
        super().__init__(component)
        self.rate = component.sample_rate(SAMPLE_RATE)
        self.sounds = dummy_audio(self.rate) if component.reads_audio else {}
        self.names = list(self.sounds or map(str, stored))
        self.size = len(self.names)

    def outputs(self, learnt: Learnt, rows: Array) -> Outputs:
        extractor = learnt.component
        found = {row: read_only(self._frames(extractor, self.names[row])) for row in rows.tolist()}
        spoken = [frames for frames in found.values() if len(frames)]
        with calling(extractor):
            if len(sizes := {frames.shape[1] for frames in spoken}) > 1:
                raise PluginError(f"gave frames of several sizes: {sorted(sizes)}")
            if len(rows) == self.size and not spoken:
                raise PluginError("gave no frames for any recording")
            if spoken and (joined := np.shape(extractor.join(spoken))) != (shape := np.concatenate(spoken).shape):
                raise PluginError(f"gave shape {joined} from `join`, not {shape}")
        return {("the frames", row): frames for row, frames in found.items()}

    def _frames(self, extractor: FeatureExtractor, name: str) -> Array:
        sound = Audio(self.sounds[name], self.rate) if self.sounds else None
        frames = view_frames(View(Path(), extractor, self.rate), name, b"", Source(name), sound, {})
        with calling(extractor, f"recording '{name}'"):
            rate = extractor.frames_per_second
            if sound and len(frames) > 1.1 * rate * (seconds := len(sound.samples) / self.rate) + 2:
                raise PluginError(f"gave {len(frames):,} frames for {seconds:g} s, but frames_per_second is {rate:g}")
        return frames


class Fusing(Subject):
    item = "trial"

    def __init__(self, component: Fuser, parts: int) -> None:
        super().__init__(component)
        self.parts = parts
        self.evidence, self.labels = dummy_scores(parts, seed=100)
        self.size = len(self.labels)

    def learn(self, seed: int) -> Learnt:
        fuser = Learnt(self.component).fresh().component
        with calling(fuser):
            state = checked_arrays(fuser.fit(*dummy_scores(self.parts, seed=seed), Cost()))
            json.dumps(fuser.describe(state, [f"part {n}" for n in range(self.parts)]))
        return Learnt(fuser, state)

    def outputs(self, learnt: Learnt, rows: Array) -> Outputs:
        evidence = Evidence(*(read_only(values[rows]) for values in vars(self.evidence).values()))
        return by_row("apply", {"LLR": fuse(learnt.component, learnt.state, evidence)}, rows)

    def misdirection(self, learnt: Learnt) -> str | None:
        return poor_ranking(fuse(learnt.component, learnt.state, self.evidence), self.labels)


class Measuring(Subject):
    """From a useless system, whose scores are all equal, to a perfect one. Scores are rounded, so many tie."""

    item = "ROC"
    SEPARATIONS = (0, 0.5, 1.5, 3, 12)
    POOR, GOOD = 1, 3

    def __init__(self, component: Metric) -> None:
        super().__init__(component)
        sets = [dummy_scores(separation=separation) for separation in self.SEPARATIONS]
        self.scores, self.labels = np.stack([evidence.scores[:, 0].round(1) for evidence, _ in sets]), sets[0][1]
        self.size = len(sets)

    def outputs(self, learnt: Learnt, rows: Array) -> Outputs:
        metric = learnt.component
        with calling(metric):
            if metric.vectorized and len(rows) > 1:
                values = list(call_metric(metric, self._roc(rows), Cost(), rows.shape))
            else:
                values = [call_metric(metric, self._roc(row), Cost(), ()) for row in rows]
        return by_row("measure", {"value": np.array(values)}, rows)

    def misdirection(self, learnt: Learnt) -> str | None:
        poor, good = self.outputs(learnt, np.array([self.POOR, self.GOOD])).values()
        if (good < poor) if self.component.lower_is_better else (good > poor):
            return None
        claim = f"lower_is_better = {self.component.lower_is_better}"
        return f"a good system measures {good:.4g} and a poor one {poor:.4g}, but it has {claim}."

    def _roc(self, rows: Array) -> Roc:
        """Of one row or, like the bootstrap's, of several on the same thresholds."""
        scores, thresholds = self.scores[rows], np.append(np.unique(self.scores[rows]), np.inf)
        rejected = scores[..., None] < thresholds
        corners = thresholds, rejected[..., self.labels, :].mean(-2), 1 - rejected[..., ~self.labels, :].mean(-2)
        return Roc(
            lambda: (read_only(corners[0]), read_only(corners[1]), read_only(corners[2])),
            lambda loss, target: (
                loss(scores[..., self.labels == target].ravel()).reshape(*np.shape(rows), -1).mean(axis=-1)
            ),
        )
