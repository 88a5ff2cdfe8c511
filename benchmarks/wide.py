"""Times evalkit alone on inputs of many shapes, each command once, from start-up to exit. Caches start empty.

Every case makes its own files and deletes them. The largest, "300-hours", needs about 35 GB of disk.
"""

import argparse
import json
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.corpus import Shape, load_voices, trial_table, write_corpus
from benchmarks.measure import EVALKIT, ROOT, Failed, Usage, measure
from benchmarks.table import hardware, heading, megabytes, row
from evalkit.components import Array
from evalkit.components.registry import installed

MEDIUM = Shape(background=1_200, background_seconds=30, models=100, model_seconds=60, tests=1_000, test_seconds=10)
SHORT_FILES = Shape(
    background=20_000, background_seconds=2, models=1_000, model_seconds=2, tests=79_000, test_seconds=2
)
LONG_FILES = Shape(background=8, background_seconds=7200, models=4, model_seconds=7200, tests=4, test_seconds=7200)
HOURS_300 = Shape(
    background=24_000, background_seconds=30, models=1_000, model_seconds=120, tests=8_000, test_seconds=30
)
IN_PYTHON = {
    "run": "import evalkit, sys; evalkit.run(sys.argv[1], 'gmm-ubm', cache=sys.argv[2])",
    "evaluate_scores": "import evalkit, numpy, sys; evalkit.evaluate_scores(*map(numpy.load, sys.argv[1:]))",
}


@dataclass(frozen=True)
class Step:
    title: str
    command: Sequence[object]
    seconds: float | None = None
    gigabytes: float | None = None
    growth: float | None = None
    """The three kinds of goal, each an upper limit. Growth is in time, over the step before."""


@dataclass
class Workshop:
    """Makes a case's inputs in its folder."""

    folder: Path
    scale: float
    speech: Path | None

    @cached_property
    def voices(self) -> list[Array]:
        return load_voices(self.speech, self.scale)

    def fresh(self, name: str) -> Path:
        shutil.rmtree(self.folder / name, ignore_errors=True)
        return self.folder / name

    def corpus(self, shape: Shape) -> Path:
        return write_corpus(self.fresh("corpus"), self.voices, shape.scaled(self.scale))

    def run(self, protocol: Path, system: str = "gmm-ubm", *settings: str, cold: bool = True) -> list[object]:
        cache = self.fresh("cache") if cold else self.folder / "cache"
        options = [word for setting in settings for word in ("--set", setting)]
        return [*EVALKIT, "run", protocol, "-s", system, *options, "--cache", cache, "--out", self.fresh("out")]

    def score_files(self, trials: int, systems: int = 1) -> list[object]:
        """Arguments for synthetic systems' scores and their key. Each test meets 20 models, its own among them."""
        rng, numbers = np.random.default_rng(0), np.arange(max(2_000, round(trials * self.scale)))
        models, targets = max(40, round(len(numbers) ** 0.5)), numbers % 20 == 0
        table = trial_table((numbers // 20 + numbers % 20) % models, numbers // 20, targets)
        table.write_csv(self.folder / "key", separator=" ", include_header=False)
        paths = [self.folder / f"system{number}" for number in range(systems)]
        for path in paths:
            scores = pl.Series(rng.standard_normal(len(table), np.float32) + np.float32(3) * targets)
            table.with_columns(label=scores).write_csv(path, separator=" ", include_header=False)
        return [*paths, "--key", self.folder / "key"]


Steps = Iterator[Step]


def help_text(shop: Workshop) -> Steps:
    yield Step("`--help`", [*EVALKIT, "--help"], seconds=0.3)
    yield Step("`plugins`", [*EVALKIT, "plugins"])


def small_eval(shop: Workshop) -> Steps:
    yield Step("`eval`, 40,000 trials with intervals", [*EVALKIT, "eval", *shop.score_files(40_000)], seconds=1.5)
    yield Step("`eval`, two systems with a paired test", [*EVALKIT, "eval", *shop.score_files(40_000, 2)])


def large_check(shop: Workshop) -> Steps:
    shape = replace(SHORT_FILES, background=1_000, tests=10_000, models_per_test=500)
    yield Step("`check`, 5 million trials", [*EVALKIT, "check", shop.corpus(shape)])


def components(shop: Workshop) -> Steps:
    protocol = shop.corpus(MEDIUM)
    for count in (64, 512, 2048):
        yield Step(f"{count:,} components", shop.run(protocol, "gmm-ubm", f"ubm.components={count}"))


def dimensions(shop: Workshop) -> Steps:
    protocol = shop.corpus(MEDIUM)
    yield Step("13 dimensions", shop.run(protocol, "gmm-ubm", "features.c0=true", "features.deltas=0"))
    yield Step("60 dimensions", shop.run(protocol, "gmm-ubm", "features.c0=true", "features.cepstra=19"))


def one_run(title: str, shape: Shape, shop: Workshop) -> Steps:
    yield Step(title, shop.run(shop.corpus(shape)))


def trial_lists(shop: Workshop) -> Steps:
    for title, each in (("Sparse list, 2 models a test", 2), ("Dense list, 500 models a test", 500)):
        protocol = shop.corpus(replace(MEDIUM, models=1_000, model_seconds=30, models_per_test=each))
        for system in ("gmm-ubm", "ivector-plda"):
            yield Step(f"{title}, {system}", shop.run(protocol, system))


def systems(shop: Workshop) -> Steps:
    """Between them, these use warping, GLDS, rank normalisation, ZT-norm, PLDA and fusion."""
    protocol = shop.corpus(MEDIUM)
    for system in installed().names("system"):
        yield Step(system, shop.run(protocol, system))


def cache_hits(shop: Workshop) -> Steps:
    protocol = shop.corpus(Shape())
    yield Step("Paper-size run, cold", shop.run(protocol))
    yield Step("The same, cached", shop.run(protocol, cold=False))
    yield Step("Another relevance factor", shop.run(protocol, "gmm-ubm", "backend.relevance=8", cold=False))
    yield Step("`report` on it", [*EVALKIT, "report", shop.folder / "out"])


def python_calls(shop: Workshop) -> Steps:
    yield Step("`evalkit.run`", [sys.executable, "-c", IN_PYTHON["run"], shop.corpus(MEDIUM), shop.fresh("cache")])
    rng, paths = np.random.default_rng(0), [shop.folder / "scores.npy", shop.folder / "labels.npy"]
    labels = rng.random(max(2_000, round(1_000_000 * shop.scale))) < 0.05
    np.save(paths[0], rng.standard_normal(len(labels)) + 3 * labels)
    np.save(paths[1], labels)
    yield Step(
        "`evalkit.evaluate_scores`, a million trials", [sys.executable, "-c", IN_PYTHON["evaluate_scores"], *paths]
    )


def tenfold(shop: Workshop) -> Steps:
    yield Step("0.3 times the paper's recordings and trials", shop.run(shop.corpus(Shape().scaled(0.3))))
    yield Step("Ten times that", shop.run(shop.corpus(Shape().scaled(3))), growth=11)


def many_hours(shop: Workshop) -> Steps:
    protocol = shop.corpus(HOURS_300)
    for system in ("gmm-ubm", "ivector-plda"):
        yield Step(f"300 hours, {system}", shop.run(protocol, system), gigabytes=3)


CASES: dict[str, Callable[[Workshop], Steps]] = {
    "help": help_text,
    "eval": small_eval,
    "check": large_check,
    "components": components,
    "dimensions": dimensions,
    "long-files": partial(one_run, "16 two-hour files", LONG_FILES),
    "flac": partial(one_run, "FLAC at 16 kHz", replace(MEDIUM, suffix="flac", rate=16_000)),
    "lists": trial_lists,
    "systems": systems,
    "cache": cache_hits,
    "python": python_calls,
    "tenfold": tenfold,
    "300-hours": many_hours,
}


def verdict(step: Step, usage: Usage, before: Usage) -> str:
    growth = usage.seconds / before.seconds if before.seconds else np.inf
    goals = [
        (usage.seconds, step.seconds, " s"),
        (usage.private_bytes / 1e9, step.gigabytes, " GB"),
        (growth, step.growth, "x"),
    ]
    return "; ".join(
        f"{value:.3g}{unit} of {limit:g}{unit}, {'met' if value <= limit else '**missed**'}"
        for value, limit, unit in goals
        if limit
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.wide", description=__doc__)
    add = parser.add_argument
    add("--only", action="append", choices=CASES, help="a case; may be repeated")
    add("--scale", type=float, default=1, help="shrinks the counts; titles and goals are meant for 1")
    add("--speech", type=Path, metavar="PROTOCOL", help="cut the audio from its own, not from synthetic voices")
    add("--work", type=Path, metavar="DIR", default=ROOT / "build/benchmark", help="holds each case's files meanwhile")
    add("--json", type=Path, metavar="FILE", help="also write the figures here")
    options = parser.parse_args()

    source = f"cut from {options.speech}" if options.speech else "synthetic"
    options.work.mkdir(parents=True, exist_ok=True)
    shop, figures, failures = Workshop(options.work, options.scale, options.speech), {}, []
    print(heading(["Case", "Work", "Seconds", "Peak private MB", "Goal"]))
    for name in options.only or CASES:
        with tempfile.TemporaryDirectory(dir=options.work) as folder:
            shop.folder, before = Path(folder).resolve(), Usage()
            for step in CASES[name](shop):
                try:
                    usage = measure(step.command)
                except Failed as error:
                    failures.append(f"{step.title} failed with {error}")
                    print(row([name, step.title, "**failed**", "", ""]), flush=True)
                    continue
                cells = [f"{usage.seconds:.2f}", megabytes(usage.private_bytes), verdict(step, usage, before)]
                print(row([name, step.title, *cells]), flush=True)
                figures[step.title], before = asdict(replace(usage, output="")), usage
    print(f"\n{hardware()}. Scale {options.scale:g}; audio {source}.")
    if options.json:
        options.json.write_text(json.dumps(figures, indent=1))
    sys.exit("\n".join(failures) or 0)


if __name__ == "__main__":
    main()
