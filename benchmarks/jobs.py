"""Times whole commands against plain NumPy, or against an earlier release of evalkit.

The contenders take turns, each from start-up to exit with an empty cache, and each counts at the median of its tries.
A missed goal is only reported. The exit status is 1 if error rates differ that should not.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from benchmarks.contenders.harness import REPEATS
from benchmarks.measure import EVALKIT, ROOT, measure
from benchmarks.table import hardware, heading, megabytes, row
from benchmarks.vectors import write_system, write_vectors
from benchmarks.wide import SHORT_FILES, Workshop

EER_TOLERANCE = 0.001


@dataclass
class Tries:
    seconds: list[float] = field(default_factory=list)
    resident_bytes: int = 0
    cache_bytes: int = 0
    eer: float = 0

    @property
    def median(self) -> float:
        return statistics.median(self.seconds)


Contender = Callable[[Tries], None]
Pair = tuple[Contender, Contender]
"""evalkit, and what it is compared with."""


@dataclass
class Bench:
    shop: Workshop
    earlier: Path | None
    rival: Path

    def command(self, start: Sequence[object], arguments: Sequence[object], tries: Tries) -> None:
        cache, out = self.shop.fresh("cache"), self.shop.fresh("out")
        stores = ["--cache", cache, "--out", out] if arguments[0] == "run" else []
        os.sync()  # so that no contender pays for writing another's files
        usage = measure([*start, *arguments, *stores, "--json"])
        tries.seconds.append(usage.seconds)
        tries.resident_bytes = max(tries.resident_bytes, usage.resident_bytes)
        tries.cache_bytes = sum(path.stat().st_size for path in cache.rglob("*.evalkit"))
        tries.eer = json.loads(usage.output)["results"][-1]["metrics"]["eer"]

    def releases(self, *arguments: object) -> Pair:
        if self.earlier is None:
            raise SystemExit("this job needs --earlier.")
        # -P keeps this checkout, where commands start, out of the other release's path.
        earlier = (self.earlier.absolute(), "-P", "-m", "evalkit")
        return partial(self.command, EVALKIT, arguments), partial(self.command, earlier, arguments)

    def against_numpy(self) -> Pair:
        """The rival writes the files, and times itself without its start-up."""
        folder = self.shop.folder / "rival"

        def rival(tries: Tries) -> None:
            command = [sys.executable, self.rival, self.shop.fresh("rival")]
            seconds, tries.eer = map(float, subprocess.run(command, check=True, capture_output=True).stdout.split())
            tries.seconds.append(seconds)

        return partial(self.command, EVALKIT, ["run", folder / "protocol.toml", "-s", folder / "as-norm.toml"]), rival

    def vector_job(self, form: str, scorer: str = "cosine", as_norm: bool = True, times: int = 1) -> list[object]:
        folder = self.shop.fresh(f"vectors-{times}")
        vectors = write_vectors(folder, times * self.shop.scale, form)
        return ["run", folder / "protocol.toml", "-s", write_system(vectors, scorer, as_norm)]

    def tenfold(self) -> Pair:
        large, small = (partial(self.command, EVALKIT, self.vector_job("npz", times=times)) for times in (10, 1))
        return large, small


@dataclass(frozen=True)
class Job:
    title: str
    against: str
    goal: float
    """The least ratio of the other's time to evalkit's."""
    contenders: Callable[[Bench], Pair]
    same_eer: bool = True


EARLIER, TENTH = "the earlier release", "a tenth of it"
JOBS = {
    "vectors": Job("Stored vectors with AS-norm", "NumPy", 1.5, Bench.against_numpy),
    "cosine": Job("Cosine alone", EARLIER, 4, lambda bench: bench.releases(*bench.vector_job("npz", as_norm=False))),
    "plda": Job("PLDA with AS-norm", EARLIER, 4, lambda bench: bench.releases(*bench.vector_job("npz", "plda"))),
    "kaldi": Job("AS-norm from a Kaldi archive", EARLIER, 4, lambda bench: bench.releases(*bench.vector_job("ark"))),
    "npy": Job("AS-norm from a folder of .npy", EARLIER, 4, lambda bench: bench.releases(*bench.vector_job("npy"))),
    "tenfold": Job("Ten times the vectors and trials", TENTH, 1 / 11, Bench.tenfold, same_eer=False),
    "best": Job(
        "`best` on the speech",
        EARLIER,
        2,
        lambda bench: bench.releases("run", bench.shop.speech, "-s", "best"),
        same_eer=False,  # its fuser has changed
    ),
    "short-files": Job(
        "100,000 two-second files",
        EARLIER,
        3,
        lambda bench: bench.releases("run", bench.shop.corpus(SHORT_FILES), "-s", "gmm-ubm"),
    ),
    "eval": Job(
        "`eval`, 20 million trials",
        EARLIER,
        2,
        lambda bench: bench.releases("eval", *bench.shop.score_files(20_000_000)),
    ),
}


def cells(job: Job, own: Tries, other: Tries) -> list[str]:
    ratio = other.median / own.median
    shown = f"{1 / ratio:.1f}x as long" if job.against == TENTH else f"{ratio:.2f}x"
    verdict = f"{max(job.goal, 1 / job.goal):g}x, {'met' if ratio >= job.goal else '**missed**'}"
    each = [" ".join(f"{seconds:.1f}" for seconds in tries.seconds) for tries in (own, other)]
    sizes = [megabytes(own.resident_bytes), f"{megabytes(own.cache_bytes)} ({megabytes(other.cache_bytes)})"]
    eers = f"{100 * own.eer:.2f} ({100 * other.eer:.2f})"
    return [job.title, f"{own.median:.1f}", job.against, f"{other.median:.1f}", shown, verdict, *sizes, eers, *each]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.jobs", description=__doc__)
    add = parser.add_argument
    add("--only", action="append", choices=JOBS, help="a job; may be repeated")
    add("--earlier", type=Path, metavar="PYTHON", help="an interpreter that has the earlier release, with its extras")
    add("--rival", type=Path, metavar="FILE", default=ROOT.parent / "shared/vector_rival.py", help="the NumPy script")
    add("--speech", type=Path, metavar="PROTOCOL", help="for `best`, and to cut the short files from")
    add("--scale", type=float, default=1, help="shrinks the counts; goals are meant for 1")
    add("--work", type=Path, metavar="DIR", default=ROOT / "build/benchmark", help="holds each job's files meanwhile")
    options = parser.parse_args()
    names = options.only or list(JOBS)
    if "best" in names and options.speech is None:
        parser.error("the job 'best' needs --speech")

    options.work.mkdir(parents=True, exist_ok=True)
    speech = options.speech and options.speech.resolve()
    bench, differing = Bench(Workshop(options.work, options.scale, speech), options.earlier, options.rival), []
    titles = ["Work", "evalkit, s", "Against", "s", "Ratio", "Goal", "Peak MB", "Cache MB (other)", "EER % (other)"]
    print(heading([*titles, "Tries", "The other's"]))
    for job in map(JOBS.__getitem__, names):
        with tempfile.TemporaryDirectory(dir=options.work) as folder:
            bench.shop.folder = Path(folder).resolve()
            (contender, rival), own, other = job.contenders(bench), Tries(), Tries()
            for _ in range(REPEATS):
                rival(other)
                contender(own)
        print(row(cells(job, own, other)), flush=True)
        if job.same_eer and abs(own.eer - other.eer) > EER_TOLERANCE:
            differing.append(f"{job.title}: the EERs differ.")
    print(f"\n{hardware()}. Scale {options.scale:g}; synthetic vectors and scores. Peak MB includes mapped files.")
    sys.exit("\n".join(differing) or 0)


if __name__ == "__main__":
    main()
