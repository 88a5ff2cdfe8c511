"""Synthetic embeddings in the shape of VoxCeleb1-E, with a protocol, in each of the ways that they are stored."""

import struct
from pathlib import Path

import numpy as np
import polars as pl

from evalkit.components import Array

RECORDINGS, SPEAKERS, TRIALS, SIZE = 145_000, 1_251, 580_000, 256
COHORT, COHORT_SPEAKERS, TOP = 6_000, 1_000, 300
PROTOCOL = """\
sample_rate = 16000
corpora.vox = { format = "table", path = "recordings.tsv" }
background.where.set = "cohort"
conditions.eval.trials = "trials.txt"
"""
AS_NORM = f'normalizer = {{ use = "as-norm", max_models = {COHORT}, max_segments = {COHORT}, top = {TOP} }}\n'


def write_vectors(folder: Path, scale: float, form: str) -> Path:
    """Gives the vectors' path. `form` is "npz", "ark" or "npy". The cohort keeps its size at any scale."""
    rng, count, speakers = np.random.default_rng(0), round(RECORDINGS * scale), max(20, round(SPEAKERS * scale))
    of_cohort = speakers + np.arange(COHORT) % COHORT_SPEAKERS
    speaker = np.concatenate([np.sort(rng.integers(speakers, size=count)), of_cohort])
    vectors = rng.standard_normal((len(speaker), SIZE), np.float32)
    vectors *= 2
    vectors += rng.standard_normal((speakers + COHORT_SPEAKERS, SIZE), np.float32)[speaker]
    ids = [f"id{own:05}/v{row // 8:06}/{row:07}.wav" for row, own in enumerate(speaker.tolist())]

    folder.mkdir(parents=True)
    sets = np.where(speaker < speakers, "test", "cohort")
    recordings = pl.DataFrame(
        {"id": ids, "path": ids, "speaker": [name[: name.index("/")] for name in ids], "set": sets}
    )
    recordings.write_csv(folder / "recordings.tsv", separator="\t")
    trials = _trials(speaker[:count], round(TRIALS * scale), rng)
    named = trials.with_columns(**{side: recordings["id"].gather(trials[side]) for side in ("model", "test")})
    named.write_csv(folder / "trials.txt", separator=" ", include_header=False)
    (folder / "protocol.toml").write_text(PROTOCOL)
    return _store(folder, form, ids, vectors)


def write_system(vectors: Path, scorer: str, as_norm: bool) -> Path:
    path = vectors.with_name("system.toml")
    backend = f'backend = {{ use = "stored-vectors", path = "{vectors.name}" }}\n'
    path.write_text(f'{backend}scorer = "{scorer}"\n{AS_NORM if as_norm else ""}')
    return path


def _trials(speaker: Array, count: int, rng: np.random.Generator) -> pl.DataFrame:
    """Every other one is drawn within a speaker."""
    models = rng.integers(len(speaker), size=count)
    firsts, ends = (np.searchsorted(speaker, speaker[models], side) for side in ("left", "right"))
    tests = np.where(np.arange(count) % 2, rng.integers(firsts, ends), rng.integers(len(speaker), size=count))
    table = pl.DataFrame({"label": (speaker[models] == speaker[tests]).astype(np.int8), "model": models, "test": tests})
    return table.filter(pl.col("model") != pl.col("test")).unique().sort("model", "test")


def _store(folder: Path, form: str, ids: list[str], vectors: Array) -> Path:
    if form == "npz":
        np.savez(path := folder / "vectors.npz", ids=np.array(ids), vectors=vectors)
    elif form == "ark":
        with (path := folder / "vectors.ark").open("wb") as file:
            for name, vector in zip(ids, vectors, strict=True):
                file.write(name.encode() + b" \0BFV \4" + struct.pack("<i", SIZE) + vector.tobytes())
    else:
        path = folder / "vectors"
        for name, vector in zip(ids, vectors, strict=True):
            (path / name).parent.mkdir(parents=True, exist_ok=True)
            np.save(path / f"{name}.npy", vector)
    return path
