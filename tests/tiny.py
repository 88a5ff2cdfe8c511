"""A corpus small enough for a test to edit and run many times."""

from contextlib import nullcontext
from functools import cache

import numpy as np
import soundfile

import evalkit
from evalkit.demo.voices import Voice, speak

SPEAKERS = {"background": "abcdef", "eval": "xyz"}
PROTOCOL = """
name = "tiny"
sample_rate = 8000
[corpora.tiny]
format = "table"
path = "recordings.tsv"
[background]
where = { set = "background" }
[conditions.eval]
enroll = "enroll.tsv"
trials = "trials.tsv"
"""


@cache
def voices():
    rng = np.random.default_rng(0)
    drawn = {speaker: Voice.draw("f", rng) for speaker in "".join(SPEAKERS.values())}
    return {f"{speaker}{take}": speak(voice, 3, rng) for speaker, voice in drawn.items() for take in (1, 2, 3)}


class Tiny:
    """Recordings a1 to f3 are the background. Models x, y and z enrol on take 1, and are tested on takes 2 and 3."""

    def __init__(self, folder):
        self.folder, self.protocol, self.cache = folder, folder / "protocol.toml", folder / "cache"
        folder.mkdir()
        for name, samples in voices().items():
            self.write_audio(name, samples)
        sets = {speaker: name for name, speakers in SPEAKERS.items() for speaker in speakers}
        self.write("recordings.tsv", ["id path speaker set", *(f"{r} {r}.wav {r[0]} {sets[r[0]]}" for r in voices())])
        self.write("enroll.tsv", ["model recording", *(f"{model} {model}1" for model in "xyz")])
        self.trials = [(model, f"{speaker}{take}") for model in "xyz" for speaker in "xyz" for take in (2, 3)]
        self.write_trials(self.trials)
        self.protocol.write_text(PROTOCOL)
        self.steps = []

    def write(self, name, lines):
        (self.folder / name).write_text("".join(line.replace(" ", "\t") + "\n" for line in lines))

    def write_trials(self, trials):
        labelled = (f"{model} {test} {'target' if model == test[0] else 'nontarget'}" for model, test in trials)
        self.write("trials.tsv", ["model recording label", *labelled])

    def with_six_speakers(self):
        """Enough in the trials for intervals and for calibration. The background keeps a, b and c."""
        sets = {speaker: "background" if speaker < "d" else "eval" for speaker in "abcdefxyz"}
        self.write("recordings.tsv", ["id path speaker set", *(f"{r} {r}.wav {r[0]} {sets[r[0]]}" for r in voices())])
        self.write("enroll.tsv", ["model recording", *(f"{model} {model}1" for model in "xyzdef")])
        self.trials = [(model, f"{speaker}{take}") for model in "xyzdef" for speaker in "xyzdef" for take in (2, 3)]
        self.write_trials(self.trials)
        return self

    def write_audio(self, name, samples, rate=8000, subtype="PCM_16"):
        soundfile.write(self.folder / f"{name}.wav", samples, rate, subtype)

    def run(self, systems="gmm-ubm", settings=None, **options):
        """Afterwards, `steps` has the labels of the steps that were computed."""
        self.steps = []

        def progress(label, total):
            if label not in ("hashing files", "all systems"):
                self.steps.append(label)
            return nullcontext(lambda: None)

        settings = {"ubm.components": 8} if settings is None else settings
        options = {"cache": self.cache, "resamples": 0, "progress": progress, **options}
        return evalkit.run(self.protocol, systems, settings=settings, **options)

    def scores(self, *arguments, **options):
        return self.run(*arguments, **options).scored[0].scores
