"""The comparison's figures, and their Markdown."""

import platform
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from benchmarks.contenders.harness import CORES
from benchmarks.stages import CHECKS, STAGES

NAMES = {
    "evalkit": "evalkit",
    "numpy": "NumPy",
    "kaldi": "Kaldi",
    "sidekit": "SIDEKIT",
    "sklearn": "scikit-learn",
    "faiss": "faiss",
    "librosa": "librosa",
    "llreval": "llreval",
    "bob": "bob.measure",
}


@dataclass
class Result:
    seconds: float
    """For the whole work: scaled up, if only a share of it was run."""
    private_bytes: int
    share: float = 1
    differences: dict[str, float] = field(default_factory=dict)


@dataclass
class Report:
    scale: float
    speech: str
    kernels: str
    results: dict[str, dict[str, Result]] = field(default_factory=dict)  # by stage and contender
    flops: dict[str, float] = field(default_factory=dict)
    sgemm_flops: float = 0
    distortions: dict[str, float] = field(default_factory=dict)
    run_sizes: dict[str, float] = field(default_factory=dict)
    run_parts: dict[str, float] = field(default_factory=dict)
    run_seconds: dict[str, list[float]] = field(default_factory=dict)
    run_resident_bytes: int = 0
    versions: dict[str, str] = field(default_factory=dict)
    absent: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)

    def fastest(self, stage: str, baseline: bool) -> tuple[str, float] | None:
        """The name and seconds of the NumPy baseline, or of the fastest toolkit."""
        if stage == "run":
            parts = [(self.fastest(part, baseline), times) for part, times in self.run_parts.items()]
            found = [best[1] * times for best, times in parts if best]
            return ("sum of stages", sum(found)) if parts and len(found) == len(parts) else None
        rivals = {name: result for name, result in self.results[stage].items() if name != "evalkit"}
        times = [(NAMES[name], result.seconds) for name, result in rivals.items() if (name == "numpy") == baseline]
        return min(times, key=lambda pair: pair[1], default=None)


def row(cells: Iterable[object]) -> str:
    return f"| {' | '.join(map(str, cells))} |"


def heading(cells: Sequence[str]) -> str:
    return f"{row(cells)}\n{'|---' * len(cells)}|"


def megabytes(size: int) -> str:
    return f"{size / 1e6:,.0f}"


def hardware() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return f"{model[1] if model else platform.machine()}, Python {platform.python_version()}"


def markdown(report: Report) -> str:
    sections = [_summary(report), _whole_run(report), _details(report), _notes(report)]
    return "\n\n".join("\n".join(lines) for lines in sections if lines)


def _summary(report: Report) -> list[str]:
    lines = [
        heading(
            [
                "Work",
                "evalkit, s",
                "Fastest toolkit, s",
                "Ratio",
                "Goal",
                "NumPy, s",
                "Ratio",
                "Goal",
                "Peak MB",
                "Of sgemm",
            ]
        )
    ]
    for name, results in report.results.items():
        stage, own = STAGES[name], results["evalkit"]
        cells = [stage.title, f"{own.seconds:.3g}"]
        for baseline, goal in ((False, stage.toolkit_goal), (True, stage.numpy_goal)):
            if best := report.fastest(name, baseline):
                ratio = best[1] / own.seconds
                cells += [
                    f"{'' if baseline else best[0]} {best[1]:.3g}".strip(),
                    f"{ratio:.2f}x",
                    _verdict(ratio, goal),
                ]
            else:
                cells += ["not run", "", f"{goal:g}x"] if goal else [""] * 3
        share = f"{report.flops[name] / own.seconds / report.sgemm_flops:.0%}" if name in report.flops else ""
        lines.append(row([*cells, megabytes(own.private_bytes), share]))
    return lines


def _verdict(ratio: float, goal: float | None) -> str:
    return "" if goal is None else f"{goal:g}x, {'met' if ratio >= goal else '**missed**'}"


def _whole_run(report: Report) -> list[str]:
    if "run" not in report.results:
        return []
    own = report.results["run"]["evalkit"]
    sizes = ", ".join(f"{size:,.0f} {name.replace('_', ' ')}" for name, size in report.run_sizes.items())
    lines = [
        f"The whole run has {sizes}. It peaks at {megabytes(own.private_bytes)} MB of private memory (goal 1,500, "
        f"{'met' if own.private_bytes < 1.5e9 else '**missed**'}), or {megabytes(report.run_resident_bytes)} MB "
        "with mapped files."
    ]
    if "one_core" in report.results:
        gain = report.results["one_core"]["evalkit"].seconds / own.seconds
        lines.append(f"Two jobs are {gain:.2f} times as fast as one (goal {_verdict(gain, 1.8)}).")
    for stage, seconds in report.run_seconds.items():
        lines.append(f"{STAGES[stage].title}, each try: {', '.join(f'{each:.2f}' for each in seconds)} s.")
    if report.run_parts:
        lines += ["", heading(["Part of the sum", "Times the stage", "evalkit, s", "Fastest toolkit, s", "NumPy, s"])]
    for part, times in report.run_parts.items():
        rivals = [report.fastest(part, baseline) for baseline in (False, True)]
        cells = [f"{best[1] * times:.3g}" if best else "not run" for best in rivals]
        lines.append(
            row([STAGES[part].title, f"{times:.3g}", f"{report.results[part]['evalkit'].seconds * times:.3g}", *cells])
        )
    return lines


def _details(report: Report) -> list[str]:
    lines = []
    for stage, results in report.results.items():
        for name, result in results.items():
            if name != "evalkit":
                found = (
                    f"{check} {value:.1e} ({CHECKS[check].tolerance:g})" for check, value in result.differences.items()
                )
                cells = [
                    f"{result.seconds:.3g}",
                    f"{result.share:.0%}",
                    megabytes(result.private_bytes),
                    "; ".join(found),
                ]
                lines.append(row([STAGES[stage].title, NAMES[name], *cells]))
    titles = ["Work", "Contender", "s", "Share run", "Peak MB", "Relative RMS difference from evalkit (limit)"]
    return lines and [heading(titles), *lines]


def _notes(report: Report) -> list[str]:
    used = {check for results in report.results.values() for result in results.values() for check in result.differences}
    notes = [check.note for name, check in CHECKS.items() if check.note and name in used]
    if report.distortions:
        notes.append(
            "Distortion: " + ", ".join(f"{NAMES[name]} {value:.4f}" for name, value in report.distortions.items()) + "."
        )
    if report.sgemm_flops:
        notes.append(
            f"sgemm peaks at {report.sgemm_flops / 1e9:.0f} GFLOP/s. "
            "Shares count the dense method's products; for EM and MAP, only the likelihoods'."
        )
    source = f"cut from {report.speech}" if report.speech else "synthetic"
    notes.append(
        f"Scale {report.scale:g}; speech {source}; synthetic scores. "
        "Peak MB is private memory, without the mapped inputs."
    )
    notes.append(f"{CORES} cores of {hardware()}, {report.kernels} kernels.")
    notes += [f"{NAMES[name]}: {version}." for name, version in report.versions.items() if name in NAMES]
    notes += [f"{NAMES[name]}: not found, so not run." for name in report.absent]
    notes += [f"**Problem:** {problem}" for problem in report.problems]
    return [f"- {note}" for note in notes]
