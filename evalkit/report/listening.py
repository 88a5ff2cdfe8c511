"""A page on which to hear the worst trials and the suspect recordings."""

import base64
import io
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from evalkit.diagnosis import Diagnosis
from evalkit.errors import InputError
from evalkit.report.errors import MOST_SUSPECTS, suspect_label, suspect_text
from evalkit.report.templating import templates
from evalkit.runs.staging import staging

MOST_SECONDS = 15


class Clip(NamedTuple):
    role: str
    recording: str
    path: str
    wave: str
    """In base 64."""
    fault: str = ""


class Example(NamedTuple):
    title: str
    text: str
    clips: list[Clip]


def write_listening_page(diagnosis: Diagnosis, path: str | Path) -> None:
    """One file that holds the start of each recording. A different file of that name moves to `earlier/N`."""
    audio = {name: each.scored.trials.audio for name, each in diagnosis.outcomes.items()}
    if not any(files.width for files in audio.values()):
        raise InputError("this run does not know its audio files, so there is nothing to hear.")
    sections = {
        "Suspect labels": [_suspect(diagnosis, each) for each in diagnosis.suspects.head(MOST_SUSPECTS).to_dicts()],
        "Misses": [_trial(each, audio) for each in diagnosis.trials.filter(error="miss").to_dicts()],
        "False alarms": [_trial(each, audio) for each in diagnosis.trials.filter(error="false alarm").to_dicts()],
    }
    template = templates().get_template("listening.html.jinja")
    page = template.render(system=diagnosis.system, sections=sections, seconds=MOST_SECONDS)
    with staging(Path(path).parent) as stage:
        stage.path(Path(path).name).write_text(page, encoding="utf-8", newline="\n")
        stage.commit()


def _trial(trial: dict[str, Any], audio: dict[str, pl.DataFrame]) -> Example:
    files = audio[trial["condition"]]
    clips = [_clip(role, files, side=side, id=trial[side]) for role, side in (("Enrolment", "model"), ("Test", "test"))]
    text = f"scores {trial['score']:.4g} in {trial['condition']}"
    return Example(f"{trial['model']} against {trial['test']}", text, [clip for clip in clips if clip])


def _suspect(diagnosis: Diagnosis, suspect: dict[str, Any]) -> Example:
    """Beside another enrolment of its own speaker, and one of the speaker whom it fits."""
    trials = diagnosis.outcomes[suspect["condition"]].scored.trials
    if not trials.audio.width:
        return Example(suspect_label(suspect), suspect_text(suspect), [])
    models = pl.DataFrame({"side": "model", "id": trials.models.ids, "speaker": trials.models.speakers})
    enrolments = trials.audio.join(models, ["side", "id"], maintain_order="left")
    enrolments = enrolments.filter(~pl.col("recording").is_in(suspect["recordings"]))
    clips = [_clip("Suspect", trials.audio, recording=suspect["recording"])]
    clips += [
        _clip(f"Speaker {name}", enrolments, speaker=name) for name in (suspect["speaker"], suspect["fits"]) if name
    ]
    return Example(suspect_label(suspect), suspect_text(suspect), [clip for clip in clips if clip])


def _clip(role: str, files: pl.DataFrame, **values: str) -> Clip | None:
    """Of the first file with these values. A shell command is never run: it is taken for a missing file."""
    import soundfile

    from evalkit.audio import Source, decode
    from evalkit.protocol.model import MIX

    if not files.width or (files := files.filter(pl.col("path").is_not_null(), **values)).is_empty():
        return None
    file = files.row(0, named=True)
    channel = file["channel"] and int(file["channel"])
    start, end = (float(file[edge]) if file[edge] else None for edge in ("start", "end"))
    in_samples = file.get("in_samples") == "true"
    source = Source(file["path"], "mix" if channel == MIX else channel, start, end, in_samples=in_samples, or_mono=True)
    try:
        sound = next(decode([source]))
    except InputError as error:
        return Clip(role, file["recording"], file["path"], "", str(error))
    wave = io.BytesIO()
    soundfile.write(wave, sound.samples[: MOST_SECONDS * sound.sample_rate], sound.sample_rate, "PCM_16", format="WAV")
    return Clip(role, file["recording"], file["path"], base64.b64encode(wave.getvalue()).decode())
