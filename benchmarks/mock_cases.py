"""Are the likelihood ratios of `evalkit case` as good as its validation says? On mock cases of other speakers.

The cases are trials of another condition, half of each class, drawn at random from each model speaker in turn. The
known file is the start of the model's first recording, and the questioned file the start of the test. Each goes through
`evalkit.case` with its defaults. A case that gets no LR counts as LR = 1.
"""

import argparse
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import soundfile

import evalkit
from evalkit.audio import decode
from evalkit.forensic.typed import make_stage
from evalkit.protocol import load_protocol


def cllr(log10_lrs: np.ndarray, labels: np.ndarray) -> float:
    return (np.log2(1 + 10 ** -log10_lrs[labels]).mean() + np.log2(1 + 10 ** log10_lrs[~labels]).mean()) / 2


def spread(case: evalkit.Case, count: int) -> np.ndarray:
    """The middle 95% of the Cllr of that many trials, drawn from the validation's own."""
    bounded, labels = (case.scored.llrs / np.log(10)).clip(*case.validation.bounds), case.scored.trials.labels
    rng = np.random.default_rng(0)
    draws = np.hstack([rng.choice(bounded[labels == label], (1000, count // 2)) for label in (True, False)])
    return np.quantile([cllr(each, np.arange(len(each)) < count // 2) for each in draws], [0.025, 0.975])


def draw(trials, count: int, rng: np.random.Generator) -> list[int]:
    speakers, chosen = trials.column("model.speaker").to_numpy(), []
    for label in (True, False):
        in_class = trials.labels == label
        for speaker in np.resize(rng.permutation(np.unique(speakers[in_class])), count // 2):
            chosen.append(int(rng.choice(np.flatnonzero(in_class & (speakers == speaker)))))
    return chosen


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("protocol")
    parser.add_argument("validation", help="the condition that validates")
    parser.add_argument("source", help="the condition that the cases come from")
    parser.add_argument("--system", default="gmm-ubm")
    parser.add_argument("--cases", type=int, default=50)
    parser.add_argument("--known-seconds", type=float, default=15)
    parser.add_argument("--questioned-seconds", type=float, default=6)
    parser.add_argument("--degrade", action="append", default=[], help="the questioned files, and say so")
    parser.add_argument("--unstated", action="store_true", help="do not say so")
    options = parser.parse_args()
    protocol, rng = load_protocol(options.protocol), np.random.default_rng(0)
    source = protocol.conditions[options.source]
    assert not set(source.speakers) & set(protocol.conditions[options.validation].speakers)
    chosen = draw(source.trials, options.cases, rng)

    def write(path: Path, row: int, seconds: float, stages: list[str]) -> Path:
        sound = next(decode(protocol.sources([row])))
        samples = sound.samples[: round(seconds * sound.sample_rate)]
        for stage in stages:
            samples = make_stage(stage, "--degrade").alter(samples, sound.sample_rate, rng)
        soundfile.write(path, samples, sound.sample_rate)
        return path

    spreads = []
    cases, labels = [], source.trials.labels[chosen]
    with tempfile.TemporaryDirectory() as folder:
        for trial, label in zip(chosen, labels, strict=True):
            enrolled = source.enroll_rows[source.enroll_starts[source.trials.models.index[trial]]]
            tested = source.test_rows[source.trials.tests.index[trial]]
            known = write(Path(folder, "known.wav"), enrolled, options.known_seconds, [])
            questioned = write(Path(folder, "questioned.wav"), tested, options.questioned_seconds, options.degrade)
            stated = [] if options.unstated else options.degrade
            case = evalkit.case(
                options.protocol,
                options.system,
                known,
                questioned,
                condition=options.validation,
                degrade_questioned=stated,
            )
            spreads += [spread(case, len(chosen))] if case.validation else []
            cases.append(case.model_copy(update={"scored": None}))
            print("same" if label else "different", case.log10_lr, case.interval, *case.reasons, flush=True)

    reported = np.array([case.log10_lr or 0 for case in cases])
    given = np.array([case.log10_lr is not None for case in cases])
    figures = [(v.cllr, *v.intervals["cllr"], v.bounded_cllr) for case in cases if (v := case.validation)]
    print(
        "Validation, median over the cases: Cllr {:.3f} ({:.3f} to {:.3f}), bounded {:.3f}".format(
            *np.median(figures, 0)
        )
    )
    print("As few of its own trials give {:.3f} to {:.3f}".format(*np.median(spreads, 0)))
    print(f"{len(cases)} cases: Cllr {cllr(reported, labels):.3f}")
    if len(set(labels[given])) == 2:
        print(f"The {given.sum()} with an LR: Cllr {cllr(reported[given], labels[given]):.3f}")
    print(f"Misleading: {np.sum(reported[labels] < 0)} same-speaker, {np.sum(reported[~labels] > 0)} different-speaker")
    failed = Counter(check.measure for case in cases for check in case.checks if not check.passed)
    print(f"No LR: {np.sum(~given)}. Checks that failed: {dict(failed)}")


if __name__ == "__main__":
    main()
