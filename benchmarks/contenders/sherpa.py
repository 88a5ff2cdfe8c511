"""sherpa-onnx's side of benchmarks/encoder.py. Its arguments are the model, and the folder with the lists."""

import csv
import multiprocessing
import os
import sys
from functools import cache
from pathlib import Path

import numpy as np
import sherpa_onnx
import soundfile


@cache
def extractor() -> sherpa_onnx.SpeakerEmbeddingExtractor:
    config = sherpa_onnx.SpeakerEmbeddingExtractorConfig(model=sys.argv[1], num_threads=1)
    return sherpa_onnx.SpeakerEmbeddingExtractor(config)


def embed(path: str) -> np.ndarray:
    samples, rate = soundfile.read(path, dtype="float32")
    stream = extractor().create_stream()
    stream.accept_waveform(rate, samples)
    stream.input_finished()
    vector = np.array(extractor().compute(stream))
    return vector / np.linalg.norm(vector)


def read_rows(path: Path) -> list[dict[str, str]]:
    return list(csv.DictReader(path.read_text().splitlines(), delimiter="\t"))


def main() -> None:
    folder = Path(sys.argv[2])
    recordings = sorted(read_rows(folder / "recordings.tsv"), key=lambda row: -Path(row["path"]).stat().st_size)
    with multiprocessing.get_context("fork").Pool(len(os.sched_getaffinity(0))) as pool:
        embedded = pool.map(embed, [row["path"] for row in recordings], chunksize=1)
    vectors = {row["id"]: vector for row, vector in zip(recordings, embedded, strict=True)}

    trials = read_rows(folder / "trials.tsv")
    scores = [vectors[trial["model"]] @ vectors[trial["recording"]] for trial in trials]
    labels = np.array([trial["label"] == "target" for trial in trials])[np.argsort(scores)]
    p_miss, p_fa = np.cumsum(labels) / labels.sum(), 1 - np.cumsum(~labels) / (~labels).sum()
    (folder / "sherpa-eer.txt").write_text(str(np.maximum(p_miss, p_fa).min()))


if __name__ == "__main__":
    main()
