"""Times evalkit, other toolkits and a NumPy baseline on the same inputs and two cores, and checks that they agree.

Each runs in a process of its own, with start-up and input conversion outside the clock. The exit status is 1 if one
fails or disagrees; a missed goal is only reported.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from dataclasses import asdict
from pathlib import Path

import numpy as np

from benchmarks.contenders.harness import CORES, REPEATS
from benchmarks.inputs import Inputs
from benchmarks.measure import EVALKIT, ROOT, Failed, Usage, measure
from benchmarks.stages import CHECKS, RUN_PARTS, STAGES, difference, run_parts
from benchmarks.table import NAMES, Report, Result, markdown
from evalkit import kernels
from evalkit.components import Arrays

AVX2_ONLY = {
    "EVALKIT_KERNELS": "avx2",
    "OPENBLAS_CORETYPE": "Haswell",
    "FAISS_OPT_LEVEL": "avx2",
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512F AVX512CD AVX512_SKX AVX512_CLX AVX512_CNL AVX512_ICL AVX512_SPR",
}
OWN_PYTHON = ("evalkit", "numpy", "kaldi", "sgemm")


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.compare", description=__doc__)
    add = parser.add_argument
    add("--only", action="append", choices=STAGES, help="a stage; may be repeated")
    add("--contender", action="append", choices=NAMES, help="may be repeated; evalkit always runs, as the reference")
    add("--scale", type=float, default=1, help="shrinks counts and ranks; goals are meant for 1")
    add("--speech", type=Path, metavar="PROTOCOL", help="cut the inputs from its audio, not from synthetic voices")
    add("--kernels", choices=["avx2"], help="hold evalkit, OpenBLAS, NumPy and faiss to this instruction set")
    add(
        "--work",
        type=Path,
        metavar="DIR",
        default=ROOT / "build/benchmark",
        help="keeps the inputs, about 3.5 GB, until you delete them",
    )
    add("--json", type=Path, metavar="FILE", help="also write every figure here")
    add("--rival", type=Path, metavar="FILE", default=ROOT.parent / "shared/numpy_rival.py", help="the NumPy kernels")
    add("--kaldi", type=Path, metavar="DIR", help="Kaldi's binaries")
    add("--sidekit", type=Path, metavar="PYTHON", help="an interpreter that has SIDEKIT")
    add("--peers", type=Path, metavar="PYTHON", help="one with scikit-learn, faiss, librosa, llreval and bob.measure")
    return parser.parse_args()


class Bench:
    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        self.inputs = Inputs(options.work, options.scale, options.speech)
        self.report = Report(options.scale, str(options.speech or ""), options.kernels or kernels.instruction_set())
        self._first_run_scores: bytes | None = None

    def place(self, name: str) -> Path | None:
        """A contender's interpreter, binaries or kernels."""
        options, own = self.options, Path(sys.executable)
        places = {
            "evalkit": own,
            "sgemm": own,
            "numpy": options.rival,
            "kaldi": options.kaldi,
            "sidekit": options.sidekit,
        }
        place = places.get(name, options.peers)
        return place and place.absolute()

    def installed(self, name: str) -> bool:
        if not ((place := self.place(name)) and place.exists()):
            return False
        probe = f"import importlib.util as u; assert u.find_spec({name.replace('bob', 'bob.measure')!r})"
        return name in OWN_PYTHON or not subprocess.run([place, "-c", probe], capture_output=True).returncode

    def variables(self, name: str) -> dict[str, str]:
        if self.options.kernels:
            return AVX2_ONLY
        # The older OpenBLAS in the Python toolkits' wheels takes new processors for much older ones.
        misjudged = name not in OWN_PYTHON and "avx512" in kernels.instruction_sets()
        return {"OPENBLAS_CORETYPE": "SkylakeX"} if misjudged else {}

    def contend(self, name: str, stage: str) -> tuple[Result, Arrays]:
        python = sys.executable if name in OWN_PYTHON else self.place(name)
        with tempfile.TemporaryDirectory(dir=self.inputs.folder) as scratch:
            command = [
                python,
                "-m",
                f"benchmarks.contenders.{name}",
                stage,
                self.inputs.folder,
                scratch,
                self.place(name),
            ]
            usage = measure(command, self.variables(name))
            answers = dict(np.load(Path(scratch, "result.npz")))
        self.report.versions[name] = str(answers.pop("version"))
        return Result(float(answers.pop("seconds")), usage.private_bytes, float(answers.pop("share"))), answers

    def stage(self, stage: str, rivals: list[str]) -> None:
        results = self.report.results[stage]
        results["evalkit"], reference = self.contend("evalkit", stage)
        if flops := STAGES[stage].flops:
            self.report.flops[stage] = flops(self.inputs.data)
        if "distortion" in reference:
            self.report.distortions["evalkit"] = float(reference["distortion"])
        for name in rivals:
            try:
                result, answers = self.contend(name, stage)
            except Failed as error:
                self.report.problems.append(f"{NAMES[name]} failed at {stage}: {error}")
                continue
            results[name] = result
            for check, answer in answers.items():
                found = result.differences[check] = difference(answer, reference[check], result.share < 1)
                if not found <= CHECKS[check].tolerance:
                    self.report.problems.append(f"{NAMES[name]} disagrees at {stage}: {check}, by {found:.1e}")
            if "distortion" in answers:
                self.report.distortions[name] = float(answers["distortion"])

    def whole_run(self, stage: str) -> None:
        """The real command, start-up included: the median of a few runs as for any stage, each with an empty cache."""
        sizes = self.report.run_sizes = json.loads((self.inputs.folder / "corpus.json").read_text())
        runs = [self._run_once(stage, sizes) for _ in range(REPEATS)]
        self.report.run_seconds[stage] = [usage.seconds for usage in runs]
        peak = max(usage.private_bytes for usage in runs)
        self.report.results[stage]["evalkit"] = Result(statistics.median(self.report.run_seconds[stage]), peak)
        self.report.run_resident_bytes = max(self.report.run_resident_bytes, *(usage.resident_bytes for usage in runs))
        if all(part in self.report.results for part in RUN_PARTS):
            self.report.run_parts = run_parts(self.inputs.data, sizes)

    def _run_once(self, stage: str, sizes: dict[str, float]) -> Usage:
        with tempfile.TemporaryDirectory(dir=self.inputs.folder) as scratch:
            command = [*EVALKIT, "run", self.inputs.folder / "corpus/protocol.toml", "-s", "gmm-ubm"]
            command += ["--set", f"background.minutes={sizes['background_minutes']}"]
            command += ["--jobs", CORES if stage == "run" else 1]
            command += ["--cache", f"{scratch}/cache", "--out", f"{scratch}/out"]
            usage = measure(command, self.variables("evalkit"))
            scores = Path(scratch, "out/scores/gmm-ubm/main.txt").read_bytes()
        self._first_run_scores = self._first_run_scores or scores
        if scores.count(b"\n") != sizes["trials"] or scores != self._first_run_scores:
            self.report.problems.append(f"{stage}: scores are missing, or depend on --jobs")
        return usage

    def run(self) -> Report:
        report, wanted = self.report, set(self.options.only or STAGES)
        asked = [name for name in self.options.contender or NAMES if name != "evalkit"]
        present = [name for name in asked if self.installed(name)]
        report.absent = [name for name in asked if name not in present]
        wanted |= {"run"} if "one_core" in wanted else set()
        wanted |= set(RUN_PARTS) if "run" in wanted and present else set()
        for name, stage in STAGES.items():
            if name in wanted:
                print(f"{stage.title}...", file=sys.stderr)
                self.inputs.require(stage.inputs)
                report.results[name] = {}
                if stage.inputs == "corpus":
                    self.whole_run(name)
                else:
                    self.stage(name, [rival for rival in stage.rivals if rival in present])
        if report.flops:
            result, answers = self.contend("sgemm", "peak")
            report.sgemm_flops = float(answers["flops"]) / result.seconds
        return report


def main() -> None:
    options = parse()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:CORES])
    try:
        report = Bench(options).run()
    except Failed as error:
        raise SystemExit(f"evalkit failed with {error}") from None
    print(markdown(report))
    if options.json:
        options.json.write_text(json.dumps(asdict(report), indent=1))
    sys.exit(bool(report.problems))


if __name__ == "__main__":
    main()
