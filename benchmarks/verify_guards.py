"""Does `verify` hold at every length of clip, and refuse only what it should? On a protocol's unseen condition.

Each of its models is enrolled through the export. Clips are cut from its tests, and meet the trials' own models.
"""

import argparse
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np

import evalkit
from evalkit.audio import Audio, decode
from evalkit.protocol import load_protocol
from tests.saved.sounds import RATE, not_speech

SECONDS = (0.2, 0.5, 1, 1.5, 2, 3, 4, 6, 10, 15)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("protocol")
    parser.add_argument("condition")
    parser.add_argument("--system", default="gmm-ubm")
    parser.add_argument("--enroll-seconds", type=float, help="enrol on this much of one recording")
    parser.add_argument("--seconds", type=float, nargs="*", default=SECONDS, help="of the clips")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        verifier = evalkit.export(options.protocol, options.system, Path(folder, "a"), condition=options.condition)
    protocol = load_protocol(options.protocol)
    condition, rng, refusals = protocol.conditions[options.condition], np.random.default_rng(0), Counter()
    trials = condition.trials

    def clip(sound: Audio, seconds: float | None) -> Audio:
        length = len(sound.samples) if seconds is None else round(seconds * sound.sample_rate)
        start = rng.integers(max(1, len(sound.samples) - length))
        return Audio(sound.samples[start : start + length], sound.sample_rate)

    speakers = {}
    for model, partition in enumerate(trials.models.columns[protocol.partition]):
        sounds = list(decode(protocol.sources(condition.enroll_rows[condition.enroll_models == model])))
        try:
            chosen = clip(sounds[0], options.enroll_seconds) if options.enroll_seconds else sounds
            speakers[model] = verifier.enroll(str(model), chosen, partition)
        except evalkit.InputError as error:
            refusals[f"enrolment: {str(error).partition(': ')[2][:40]}"] += 1
    tests = list(decode(protocol.sources(condition.test_rows)))

    print("| Clip, s | Refused | Cllr | Impostors accepted | Targets accepted |\n|--:|--:|--:|--:|--:|")
    for seconds in [*options.seconds, None]:
        llrs, refused = ([], []), 0
        for test, sound in enumerate(tests):
            own = trials.tests.index == test
            labels = dict(zip(trials.models.index[own].tolist(), trials.labels[own].tolist(), strict=True))
            try:
                verdicts = verifier.verify(clip(sound, seconds), [speakers[m] for m in labels if m in speakers])
            except evalkit.InputError as error:
                refused += 1
                refusals[f"{trials.tests.speakers[test]}: {str(error).partition(': ')[2][:40]}"] += seconds is None
                continue
            for verdict in verdicts:
                llrs[labels[int(verdict.speaker)]].append(verdict.llr)
        cells = ["", "", ""]
        if all(llrs):
            impostors, targets = map(np.array, llrs)
            cllr = (np.logaddexp(0, impostors).mean() + np.logaddexp(0, -targets).mean()) / np.log(4)
            shares = [f"{np.mean(each >= verifier.cost.threshold):.2%}" for each in (impostors, targets)]
            cells = [f"{cllr:.3f}", *shares]
        print(f"| {seconds or 'whole'} | {refused / len(tests):.1%} | {' | '.join(cells)} |", flush=True)

    sounds = [samples for seconds in [2, 4, 8, 20] * 10 for samples in not_speech(rng, seconds).values()]
    scored = accepted = 0
    for samples in sounds:
        try:
            verdicts = verifier.verify(Audio(samples, RATE), list(speakers.values()))
        except evalkit.InputError:
            continue
        scored += 1
        accepted += verdicts[0].accepted
    print(f"\nOf {len(sounds)} synthetic sounds that are not speech, {scored} were scored and {accepted} accepted.")
    print(f"Of {len(trials.models)} enrolments and {len(tests)} whole tests, these were refused: {dict(+refusals)}")


if __name__ == "__main__":
    main()
