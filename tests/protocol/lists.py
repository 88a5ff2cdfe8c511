"""A tiny protocol to change one thing in, and small helpers for writing corpora."""

import io

import numpy as np
import soundfile

from evalkit.protocol import load_protocol

PROTOCOL = """sample_rate = 8000
partition = "gender"
[corpora.tiny]
format = "table"
path = "recordings.tsv"
[background]
where = { set = "train" }
[conditions.main]
enroll = "enroll.tsv"
trials = "trials.tsv"
"""
FILES = {
    "protocol.toml": PROTOCOL,
    "recordings.tsv": "id,path,speaker,gender,set,start,end,channel\n"
    + "".join(
        f"{speaker}{n},{speaker}{n}.wav,{speaker},{gender},{subset},,,\n"
        for speaker, gender, subset in zip(
            ["ann", "bea", "cy", "xia", "yan"], "ffmfm", ["test"] * 3 + ["train"] * 2, strict=True
        )
        for n in (1, 2)
    ),
    "enroll.tsv": "model recording\nA ann1\nB bea1\nC cy1\n",
    "trials.tsv": "model test label\nA ann2 target\nA bea2 nontarget\nB ann2 nontarget\nB bea2 target\nC cy2 target\n",
}


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")


def write_noise(path, seed, seconds=0.5, rate=8000, channels=1, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    samples = np.random.default_rng(seed).normal(0, 0.1, (int(seconds * rate), channels))
    # Through memory, since soundfile syncs each file to disk.
    soundfile.write(file := io.BytesIO(), samples, rate, **{"format": path.suffix[1:], **options})
    path.write_bytes(file.getvalue())


class Tiny:
    def __init__(self, folder):
        self.folder, self.path = folder, folder / "protocol.toml"
        write(folder, FILES)

    def with_audio(self):
        for seed, line in enumerate(FILES["recordings.tsv"].splitlines()[1:]):
            write_noise(self.folder / line.split(",")[1], seed)
        return self

    def change(self, name, old, new):
        text = (self.folder / name).read_text(encoding="utf-8")
        assert old in text
        write(self.folder, {name: text.replace(old, new)})
        return self

    def add(self, name, text):
        with (self.folder / name).open("a", encoding="utf-8") as file:
            file.write(text + "\n")
        return self

    def load(self, **options):
        return load_protocol(self.path, **options)


def ids_of(protocol, rows):
    return protocol.recordings["id"].gather(rows).to_list()


def trials_of(protocol, name="main"):
    """Each trial as (enrolment ids, test id, label)."""
    condition = protocol.conditions[name]
    enrolled = [ids_of(protocol, rows) for rows in np.split(condition.enroll_rows, condition.enroll_starts[1:-1])]
    tests, trials = ids_of(protocol, condition.test_rows), condition.trials
    rows = zip(trials.models.index, trials.tests.index, trials.labels, strict=True)
    return [("+".join(enrolled[model]), tests[test], bool(label)) for model, test, label in rows]


NO_SESSIONS = "Sessions are unknown in main. Target trials within one session are far easier."
