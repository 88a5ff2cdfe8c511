"""Times each command and Python function beyond `run` once, from start to exit, on a small and a large input.

Small is 10,000 trials, or 1.4 hours of audio. Large is 2 million trials, or 14 hours. Commands on audio share a cache.
"""

import argparse
import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import soundfile

from benchmarks.corpus import RATE, cut, trial_table
from benchmarks.measure import EVALKIT, ROOT, measure
from benchmarks.table import hardware, heading, megabytes, row
from benchmarks.wide import MEDIUM, Workshop

SIZES = {"small": (10_000, 0.1), "large": (2_000_000, 1)}
Commands = Iterator[tuple[str, Sequence[object]]]


def python(code: str, *arguments: object) -> list[object]:
    return [
        sys.executable,
        "-c",
        f"import sys, evalkit; from evalkit import report; a = sys.argv[1:]; {code}",
        *arguments,
    ]


def write_scores(folder: Path, count: int) -> tuple[Path, Path, Path]:
    """Two synthetic systems' LLRs, and a key with speakers, groups and spoofs. Each test meets 20 models."""
    rng, numbers, speakers = np.random.default_rng(1), np.arange(count), max(40, round(count**0.5 / 2))
    tests = numbers // 20
    models, targets = (tests + numbers % 20) % speakers, numbers % 20 == 0
    key = trial_table(models, tests, targets).with_columns(
        model_speaker=models, test_speaker=tests % speakers, gender=models % 2, source=tests % 5
    )
    labels = key["label"].scatter(numbers[19::20], "spoof")
    key.with_columns(labels).write_csv(folder / "key.tsv", separator="\t")
    for name in ("first", "second"):
        scores = pl.Series("score", 2 * rng.standard_normal(count, np.float32) + np.float32(6) * targets - 3)
        key.select("model", "test", scores).write_csv(folder / name, separator=" ", include_header=False)
    return folder / "first", folder / "second", folder / "key.tsv"


def on_scores(folder: Path, count: int) -> Commands:
    first, second, key = write_scores(folder, count)
    both, out = [first, second, "--key", key], folder / "run"
    yield "`eval`, two systems, with a run folder", [*EVALKIT, "eval", *both, "--llr", "--out", out]
    yield (
        "`eval --at-fa --by`, 7 groups",
        [*EVALKIT, "eval", *both, "--at-fa", 0.01, "--by", "gender", "--by", "source"],
    )
    yield "`eval --metric a_dcf`", [*EVALKIT, "eval", first, "--key", key, "--metric", "a_dcf"]
    yield "`compare --fail-if-worse`", [*EVALKIT, "compare", out, "--baseline", "first", "--fail-if-worse"]
    yield "`fuse`, cross-validated", [*EVALKIT, "fuse", *both]
    yield "`report --by`", [*EVALKIT, "report", out, "--by", "gender"]
    yield "`report --plots png`", [*EVALKIT, "report", out, "--plots", "png"]
    yield "`errors`", [*EVALKIT, "errors", out]
    yield "`evalkit.read_run`", python("evalkit.read_run(a[0])", out)
    yield "`evalkit.diagnose`", python("evalkit.diagnose(a[0]).to_frame()", out)
    yield "`report.figures`", python("report.figures(evalkit.read_run(a[0]))", out)


def on_audio(shop: Workshop, scale: float) -> Commands:
    shape = replace(MEDIUM.scaled(scale), suffix="wav", model_seconds=30)
    protocol, folder = shop.corpus(shape), shop.folder
    system, speaker = folder / "gmm.system", folder / "a.speaker"
    known, questioned = (write_exhibit(shop, name) for name in ("known", "questioned"))
    run = [protocol, "-s", "gmm-ubm", "--cache", shop.fresh("cache")]
    yield "`run`, cold, for scale", [*EVALKIT, "run", *run, "--out", folder / "out"]
    yield "`errors --listen`", [*EVALKIT, "errors", folder / "out", "--listen", folder / "listen.html"]
    yield "`export`", [*EVALKIT, "export", *run, "--out", system]
    yield "`enroll`", [*EVALKIT, "enroll", system, known, "--partition", "f", "--out", speaker]
    yield "`verify`", [*EVALKIT, "verify", system, questioned, speaker]
    code = "v = evalkit.Verifier(a[0]); s = v.enroll('a', [a[1]], partition='f')"
    code += "; [v.verify(a[2], [s]) for _ in range(100)]"
    yield "`Verifier.verify`, 100 times", python(code, system, known, questioned)
    exhibits = ["--known", known, "--questioned", questioned, "--partition", "f"]
    yield "`case`", [*EVALKIT, "case", *run, *exhibits, "--out", folder / "case"]
    yield "`robustness`", [*EVALKIT, "robustness", *run, "--out", folder / "grid"]


def write_exhibit(shop: Workshop, name: str) -> Path:
    """Played a little faster, since a case refuses audio that its protocol has."""
    rng = np.random.default_rng(len(name))
    samples = cut(shop.voices[0], 15 * RATE, rng)
    samples = np.interp(np.arange(0, len(samples), 1.03), np.arange(len(samples)), samples)
    soundfile.write(path := shop.folder / f"{name}.wav", samples, RATE)
    return path


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.commands", description=__doc__)
    add = parser.add_argument
    add("--only", choices=["scores", "audio"], help="the commands on one kind of input")
    add("--speech", type=Path, metavar="PROTOCOL", help="cut the audio from its own, not from synthetic voices")
    add("--work", type=Path, metavar="DIR", default=ROOT / "build/benchmark", help="holds the files meanwhile")
    options = parser.parse_args()
    options.work.mkdir(parents=True, exist_ok=True)
    shop, cells = Workshop(options.work, 1, options.speech), dict[str, list[str]]()
    for size, (trials, scale) in SIZES.items():
        with tempfile.TemporaryDirectory(dir=options.work) as folder:
            shop.folder = Path(folder).resolve()
            kinds = {"scores": on_scores(shop.folder, trials), "audio": on_audio(shop, scale)}
            for title, command in (each for kind in kinds if options.only in (None, kind) for each in kinds[kind]):
                usage = measure(command)
                print(f"{size}: {title}: {usage.seconds:.1f} s", file=sys.stderr)
                cells.setdefault(title, []).extend([f"{usage.seconds:.1f}", megabytes(usage.private_bytes)])
    print(heading(["Work", "Small, s", "Peak private MB", "Large, s", "Peak private MB"]))
    print(*(row([title, *figures]) for title, figures in cells.items()), sep="\n")
    print(f"\n{hardware()}.")


if __name__ == "__main__":
    main()
