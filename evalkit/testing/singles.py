"""The kinds that can be tried with no partner: readers, audio stages, VADs, front ends, fusers and metrics."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from evalkit.analysis.metrics import call_metric
from evalkit.audio import Audio
from evalkit.chain.calibration import Calibration
from evalkit.chain.calls import calling
from evalkit.chain.frontend import Alteration, FrontEnd, Signals
from evalkit.components import Array, AudioStage, FeatureExtractor, Fuser, Metric, Reader, Roc, Vad, Windows
from evalkit.components.data import read_only
from evalkit.cost import Cost
from evalkit.demo.voices import SAMPLE_RATE
from evalkit.errors import PluginError
from evalkit.protocol.corpus import read_corpus
from evalkit.protocol.lists import Lists
from evalkit.protocol.schema import CorpusSpec
from evalkit.tables import Table
from evalkit.testing.dummy import dummy_audio, dummy_scores
from evalkit.testing.subject import Learnt, Outputs, Subject, by_row, poor_ranking
from evalkit.trials import Trials


class ReadingSample(Subject):
    item = "sample"
    size = 1

    def __init__(self, component: Reader, sample: Path) -> None:
        super().__init__(component)
        self.path = sample
        self.folder = sample if sample.is_dir() else sample.parent

    def outputs(self, learnt: Learnt, rows: Array) -> Outputs:
        reader = learnt.component
        before = self._files()
        with calling(reader):
            if not reader.defines("recordings"):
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


class Listening(Subject):
    item = "sound"

    def __init__(self, component: AudioStage | Vad) -> None:
        super().__init__(component)
        self.sounds = list(dummy_audio().values())
        self.size = len(self.sounds)

    def outputs(self, learnt: Learnt, rows: Array) -> Outputs:
        return {("the result", row): self._hear(learnt.component, row) for row in rows.tolist()}

    def _hear(self, component: AudioStage | Vad, row: int) -> Array:
        if isinstance(component, AudioStage):
            return Alteration(component, "")(self.sounds[row], SAMPLE_RATE, row)
        with calling(component):
            return component.speech(Windows(self.sounds[row], SAMPLE_RATE, length=200, hop=80))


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
        found = {row: self._frames(extractor, self.names[row]) for row in rows.tolist()}
        spoken = [frames for frames in found.values() if len(frames)]
        front_end = FrontEnd(extractor, self.rate)
        with calling(extractor):
            if len(sizes := {frames.shape[1] for frames in spoken}) > 1:
                raise PluginError(f"gave frames of several sizes: {sorted(sizes)}")
            if len(rows) == self.size and not spoken:
                raise PluginError("gave no frames for any recording")
            if spoken and (joined := front_end.join(spoken).shape) != (shape := np.concatenate(spoken).shape):
                raise PluginError(f"gave shape {joined} from `join`, not {shape}")
        return {("the frames", row): frames for row, frames in found.items()}

    def false_shortcut(self, learnt: Learnt) -> str | None:
        extractor = learnt.component
        if not (self.sounds and extractor.keeps("extract_each", "extract")):
            return None
        heard: list[tuple[Audio, bytes, Signals]] = [
            (Audio(samples, self.rate), b"", {}) for samples in self.sounds.values()
        ]
        together = FrontEnd(extractor, self.rate).frames_of_each(heard)
        apart = [self._frames(extractor, name) for name in self.sounds]
        alike = len(together) == len(apart) and all(map(np.array_equal, together, apart, strict=True))
        return None if alike else "`extract_each` gives other frames than `extract`."

    def _frames(self, extractor: FeatureExtractor, name: str) -> Array:
        sound = Audio(self.sounds[name], self.rate) if self.sounds else None
        front_end = FrontEnd(extractor, self.rate)
        frames = front_end.frames(name, sound) if sound else front_end.stored_frames(name, name)
        with calling(extractor, f"recording '{name}'"):
            rate = extractor.frames_per_second
            if sound and len(frames) > 1.1 * rate * (seconds := len(sound.samples) / self.rate) + 2:
                raise PluginError(f"gave {len(frames):,} frames for {seconds:g} s, but frames_per_second is {rate:g}")
        return frames


class Fusing(Subject):
    item = "trial"
    size = 600

    def __init__(self, component: Fuser, parts: int, telling_ids: bool = True) -> None:
        super().__init__(component)
        self.parts = parts
        self.telling_ids = telling_ids

    def learn(self, seed: int) -> Learnt:
        calibration = Calibration.fit(Learnt(self.component).fresh().component, *self._scored(seed), Cost(), "dummy")
        json.dumps(calibration.describe([f"part {n}" for n in range(self.parts)]))
        return Learnt(calibration.fuser, calibration.state)

    def outputs(self, learnt: Learnt, rows: Array) -> Outputs:
        return by_row("apply", {"LLR": self._llrs(learnt, rows)}, rows)

    def renamed(self) -> Subject:
        return Fusing(self.component, self.parts, telling_ids=False)

    def misdirection(self, learnt: Learnt) -> str | None:
        return poor_ranking(self._llrs(learnt, np.arange(self.size)), self._scored()[0].labels)

    def _llrs(self, learnt: Learnt, rows: Array) -> Array:
        trials, parts = self._scored()
        return Calibration(learnt.component, learnt.state, "").apply(trials.take(rows), [part[rows] for part in parts])

    def _scored(self, seed: int = 100) -> tuple[Trials, list[Array]]:
        evidence, _ = dummy_scores(self.parts, seed=seed)
        trials = evidence.trials
        assert trials is not None
        if not self.telling_ids:
            models, tests = (replace(side, ids=side.ids.hash().cast(str)) for side in (trials.models, trials.tests))
            trials = replace(trials, models=models, tests=tests)
        return trials, list(evidence.scores.T)


class Measuring(Subject):
    """From a useless system, whose scores are all equal, to a perfect one. Scores are rounded, so many tie."""

    item = "ROC"
    SEPARATIONS = (0, 0.5, 1.5, 3, 12)
    POOR, GOOD = 1, 3

    def __init__(self, component: Metric) -> None:
        super().__init__(component)
        sets = [dummy_scores(separation=separation) for separation in self.SEPARATIONS]
        self.scores = np.stack([evidence.scores[:, 0].round(1) for evidence, _ in sets])
        first, self.labels = sets[0]
        self.trials: Any = first.trials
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
        scores = self.scores[rows]
        thresholds = np.append(np.unique(self.scores[rows]), np.inf)
        rejected = scores[..., None] < thresholds
        corners = thresholds, rejected[..., self.labels, :].mean(-2), 1 - rejected[..., ~self.labels, :].mean(-2)
        return Roc(
            corners=lambda: corners,
            mean=lambda loss, target: (
                loss(read_only(scores[..., self.labels == target].ravel())).reshape(*np.shape(rows), -1).mean(axis=-1)
            ),
            scored=lambda: (self.trials, scores),
        )
