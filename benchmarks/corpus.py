"""Corpora of any size, cut quickly from a few voices. Speakers share voices, so error rates on them mean nothing."""

import io
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import polars as pl
import soundfile

from evalkit.audio import decode, resample
from evalkit.components import Array
from evalkit.demo.voices import Voice, speak
from evalkit.protocol import load_protocol

RATE = 8000
VOICES = 64
BACKGROUND_SESSIONS = 4
TARGET_SHARE = 2_982 / 3_569  # of tests that meet their own speaker's model
PROTOCOL = """\
sample_rate = {rate}
partition = "gender"
corpora.generated = {{ format = "table", path = "recordings.tsv" }}
background.where = {{ set = "background" }}
conditions.main = {{ enroll = "enroll.tsv", trials = "trials.tsv" }}
"""


@dataclass(frozen=True)
class Shape:
    """Counts are over both genders. The defaults are the size of NIST SRE 2002's cellular task."""

    background: int = 110
    background_seconds: float = 120
    models: int = 330
    model_seconds: float = 120
    tests: int = 3_569
    test_seconds: float = 30
    models_per_test: int = 11
    suffix: str = "sph"
    rate: int = RATE

    def scaled(self, scale: float) -> Self:
        def count(full: int, least: int) -> int:
            return max(min(full, least), round(full * scale))

        return replace(
            self, background=count(self.background, 16), models=count(self.models, 24), tests=count(self.tests, 24)
        )


def load_voices(speech: Path | None, scale: float) -> list[Array]:
    """A few minutes of samples for each of a protocol's speakers, or else for synthetic ones."""
    count, rng = 4 * round(np.clip(VOICES * scale, 4, VOICES) / 4), np.random.default_rng(0)
    if speech is None:
        voices = [Voice.draw("fm"[number % 2], rng) for number in range(count)]
        return [np.concatenate([speak(voice, 30, rng) for _ in range(4)]) for voice in voices]
    protocol = load_protocol(speech)
    rows = protocol.recordings.with_row_index("row").filter(protocol.audio["path"].is_first_distinct())
    speakers = rows.group_by("speaker").agg("row").sort(pl.col("row").list.len(), "speaker", descending=True)
    if len(speakers) < count:
        raise SystemExit(f"{speech} has {len(speakers)} speakers, and {count} are needed.")
    found = []
    for own in speakers["row"][:count]:
        sounds = decode(protocol.sources(own.to_numpy()))
        samples = np.concatenate([resample(sound.samples, sound.sample_rate, RATE) for sound in sounds])[: 300 * RATE]
        found.append(samples + 1e-4 * rng.standard_normal(len(samples), np.float32))  # no digital silence
    return found


def cut(values: Array, length: int, rng: np.random.Generator) -> Array:
    """A copy of `length` rows from a random place on, going round at the end."""
    start = rng.integers(len(values))
    head = values[start : start + length]
    rounds, rest = divmod(length - len(head), len(values))
    return np.concatenate([head, *[values] * rounds, values[:rest]])


def write_corpus(folder: Path, voices: list[Array], shape: Shape) -> Path:
    """Audio, lists and a protocol file, which is returned. Even speakers are female."""
    rng, half = np.random.default_rng(0), len(voices) // 2
    coded = [_encode(resample(voice, RATE, shape.rate), shape) for voice in voices]
    test_speakers = rng.integers(shape.models, size=shape.tests)
    groups = [  # background speakers have one half of the voices, and targets the other
        ("background", np.arange(shape.background) // BACKGROUND_SESSIONS, shape.background_seconds, coded[:half]),
        ("model", np.arange(shape.models), shape.model_seconds, coded[half:]),
        ("test", test_speakers, shape.test_seconds, coded[half:]),
    ]
    rows: list[tuple[str, ...]] = []
    for group, speakers, seconds, sources in groups:
        (folder / group).mkdir(parents=True, exist_ok=True)
        for number, speaker in enumerate(speakers):
            name, path = f"{group}{number}", f"{group}/{number}.{shape.suffix}"
            samples = cut(sources[speaker % half], round(seconds * shape.rate), rng)
            # The cache merges identical audio, so each file carries its number in its first samples' lowest bits.
            samples[:32] = samples[:32] >> 1 << 1 | (len(rows) >> np.arange(32)) & 1
            _write_audio(folder / path, samples, shape)
            person = f"{'other' if group == 'background' else 'target'}{speaker}"
            rows.append((name, path, person, "fm"[speaker % 2], name, group))

    models = [f"model{number}" for number in range(shape.models)]
    tables = {
        "recordings": pl.DataFrame(rows, ["id", "path", "speaker", "gender", "session", "set"], orient="row"),
        "enroll": pl.DataFrame({"model": models, "recording": models}),
        "trials": _trials(test_speakers, shape, rng),
    }
    for name, table in tables.items():
        table.write_csv(folder / f"{name}.tsv", separator="\t")
    (folder / "protocol.toml").write_text(PROTOCOL.format(rate=shape.rate))
    return folder / "protocol.toml"


def _trials(test_speakers: Array, shape: Shape, rng: np.random.Generator) -> pl.DataFrame:
    """Each test meets its own choice of the models of its gender."""
    each = min(shape.models_per_test, shape.models // 2)
    chosen = np.empty((shape.tests, each), np.int64)
    for row, speaker in zip(chosen, test_speakers, strict=True):
        row[:] = rng.choice(np.arange(speaker % 2, shape.models, 2), each, replace=False)
        if speaker not in row and rng.random() < TARGET_SHARE:
            row[0] = speaker
    numbers = {"model": chosen.ravel(), "test": np.repeat(np.arange(shape.tests), each)}
    return trial_table(**numbers, targets=(chosen == test_speakers[:, None]).ravel())


def trial_table(model: Array, test: Array, targets: Array) -> pl.DataFrame:
    return pl.DataFrame({"model": model, "test": test, "label": targets}).select(
        model=pl.format("model{}", "model"),
        test=pl.format("test{}", "test"),
        label=pl.when("label").then(pl.lit("target")).otherwise(pl.lit("nontarget")),
    )


def _encode(samples: Array, shape: Shape) -> Array:
    pcm = (samples.clip(-1, 1) * 32767).astype(np.int16)
    if shape.suffix != "sph":
        return pcm
    soundfile.write(file := io.BytesIO(), pcm, shape.rate, format="RAW", subtype="ULAW")
    return np.frombuffer(file.getvalue(), np.uint8)


def _write_audio(path: Path, samples: Array, shape: Shape) -> None:
    if shape.suffix != "sph":
        soundfile.write(path, samples, shape.rate)
        return
    header = (
        f"NIST_1A\n   1024\nsample_count -i {len(samples)}\nsample_rate -i {shape.rate}\nchannel_count -i 1\n"
        "sample_n_bytes -i 1\nsample_coding -s4 ulaw\nend_head\n"
    )
    path.write_bytes(header.encode().ljust(1024) + samples.tobytes())
