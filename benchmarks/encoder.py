"""A neural encoder from audio files to a table: evalkit against sherpa-onnx, on the same recordings and cores.

    python -m benchmarks.encoder --speech PROTOCOL --model MODEL.onnx [--sherpa PYTHON]

The rules:
- The recordings are whole files of the protocol, speaker by speaker, up to --minutes. Each is embedded once.
- Each speaker's first recording is a model, and is tried against all other recordings.
- A contender is a new process, timed from start to exit. It decodes, embeds, scores by cosine, and gives the EER.
- evalkit starts with an empty cache, and also makes its intervals, run folder and report.
- sherpa-onnx runs a process on each core, with one thread in each, and takes the longest files first.
- They take turns for --rounds, and each counts at its median.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

import polars as pl

from benchmarks.measure import EVALKIT, ROOT, Usage, measure
from evalkit.audio import probe
from evalkit.protocol import load_protocol

GOAL = 1.15
PER_SPEAKER = 6
PROTOCOL = """\
sample_rate = {rate}
corpora.chosen = {{ format = "table", path = "recordings.tsv" }}
conditions.main.trials = "trials.tsv"
"""


def write_protocol(speech: Path, minutes: float, folder: Path) -> float:
    """Gives the seconds of audio."""
    protocol = load_protocol(speech)
    table = protocol.recordings.select("id", "speaker").with_row_index("row").sort("speaker", "id")
    rows, seconds, taken = [], 0.0, dict[str, int]()
    for (_, name, speaker), source in zip(table.rows(), protocol.sources(table["row"].to_numpy()), strict=True):
        whole = source.start is None and source.end is None
        if whole and seconds < 60 * minutes and taken.get(speaker, 0) < PER_SPEAKER:
            rows.append({"id": name, "path": str(Path(source.path).resolve()), "speaker": speaker})
            taken[speaker] = taken.get(speaker, 0) + 1
            seconds += probe(source).seconds
    recordings = pl.DataFrame(rows)
    is_model = pl.col("speaker").is_first_distinct()
    pairs = recordings.filter(is_model).join(recordings.filter(~is_model), how="cross", suffix="_test")
    label = pl.when(pl.col("speaker") == pl.col("speaker_test")).then(pl.lit("target")).otherwise(pl.lit("nontarget"))
    recordings.write_csv(folder / "recordings.tsv", separator="\t")
    pairs.select(model="id", recording="id_test", label=label).write_csv(folder / "trials.tsv", separator="\t")
    (folder / "protocol.toml").write_text(PROTOCOL.format(rate=protocol.sample_rate))
    return seconds


def _median(usages: list[Usage]) -> Usage:
    return sorted(usages, key=lambda usage: usage.seconds)[len(usages) // 2]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--speech", type=Path, required=True, help="a protocol whose recordings libsndfile reads")
    parser.add_argument("--model", type=Path, required=True, help="an ONNX model with sherpa-onnx's metadata")
    parser.add_argument("--sherpa", default=sys.executable, help="a Python that has sherpa-onnx, NumPy and soundfile")
    parser.add_argument("--minutes", type=float, default=45)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    model = options.model.resolve()

    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        audio_seconds = write_protocol(options.speech, options.minutes, folder)
        run = [*EVALKIT, "run", folder / "protocol.toml"]
        ours, theirs = [], []
        for number in range(options.rounds):
            cache = folder / f"cache{number}"
            theirs.append(measure([options.sherpa, "-P", ROOT / "benchmarks/contenders/sherpa.py", model, folder]))
            ours.append(measure([*run, "-s", model, "--cache", cache, "--out", folder / f"run{number}"]))
        again = measure([*run, "-s", model, "--set", "fuser.prior=0.5", "--cache", cache, "--out", folder / "again"])
        our_eer = json.loads((folder / "run0/results.json").read_text())["results"][0]["metrics"]["eer"]
        their_eer = float((folder / "sherpa-eer.txt").read_text())

    print(f"{audio_seconds / 60:.1f} minutes of audio; the median of {options.rounds}.\n")
    print("| Contender | Seconds | ms for a second of audio | Peak private MB | EER % |\n|---|--:|--:|--:|--:|")
    contenders = [("sherpa-onnx", theirs, their_eer), ("evalkit", ours, our_eer), ("evalkit, cached", [again], our_eer)]
    for name, usages, eer in contenders:
        middle = _median(usages)
        figures = (
            f"{middle.seconds:.1f} | {1000 * middle.seconds / audio_seconds:.2f} | {middle.private_bytes / 1e6:.0f}"
        )
        print(f"| {name} | {figures} | {100 * eer:.2f} |")
    ratio = _median(theirs).seconds / _median(ours).seconds
    print(f"\nevalkit is {ratio:.2f} times as fast. The goal of {GOAL} is {'met' if ratio >= GOAL else 'missed'}.")


if __name__ == "__main__":
    main()
