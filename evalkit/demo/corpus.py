"""Who speaks in the demo corpus, and its lists."""

import io
from collections.abc import Iterable, Sequence
from importlib import resources
from itertools import product
from pathlib import Path

import numpy as np

from evalkit.demo.voices import SAMPLE_RATE, Voice, speak
from evalkit.new_files import write_new

SPEAKERS_PER_GENDER = {"background": 24, "dev": 8, "eval": 10}
BACKGROUND_SECONDS = (6, 6, 6, 6)  # a session each
TRIAL_SECONDS = (10, 3, 3, 3, 3, 3, 3)  # the first session enrols, and the others test


def make_corpus(folder: Path, seed: int = 0) -> Path:
    """Write the audio, its lists and a protocol file, and return the last. No existing file is replaced."""
    rng = np.random.default_rng(seed)
    files: dict[str, bytes] = {}
    recordings = []
    for subset, count in SPEAKERS_PER_GENDER.items():
        speakers = [(f"{subset}-{gender}{number:02}", gender) for gender in "fm" for number in range(1, count + 1)]
        for speaker, gender in speakers:
            voice = Voice.draw(gender, rng)
            for session, seconds in enumerate(BACKGROUND_SECONDS if subset == "background" else TRIAL_SECONDS, 1):
                name = f"{speaker}-{session}"
                path = f"audio/{speaker}/{name}.wav"
                files[path] = _wav(speak(voice, seconds, rng))
                recordings.append((name, path, speaker, gender, name, subset))
        if subset != "background":
            files |= _lists(subset, speakers)
    files["recordings.tsv"] = _table(("id", "path", "speaker", "gender", "session", "set"), recordings)
    files["protocol.toml"] = (resources.files("evalkit.demo") / "protocol.toml").read_bytes()
    write_new(Path(folder), files)
    return Path(folder) / "protocol.toml"


def _lists(subset: str, speakers: Sequence[tuple[str, str]]) -> dict[str, bytes]:
    """Every model against every test of its gender."""
    trials = [
        (model, f"{speaker}-{session}", "target" if model == speaker else "nontarget")
        for (model, model_gender), (speaker, gender) in product(speakers, speakers)
        if gender == model_gender
        for session in range(2, len(TRIAL_SECONDS) + 1)
    ]
    return {
        f"lists/{subset}-enroll.tsv": _table(("model", "recording"), [(name, f"{name}-1") for name, _ in speakers]),
        f"lists/{subset}-trials.tsv": _table(("model", "recording", "label"), trials),
    }


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> bytes:
    return "".join("\t".join(row) + "\n" for row in [header, *rows]).encode()


def _wav(samples: np.ndarray) -> bytes:
    import soundfile

    file = io.BytesIO()
    soundfile.write(file, samples, SAMPLE_RATE, format="WAV", subtype="ULAW")
    return file.getvalue()
