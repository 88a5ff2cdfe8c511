"""From folders of speakers to a protocol that runs."""

import json
import os
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl

from evalkit.errors import InputError, first_few
from evalkit.new_files import write_new
from evalkit.protocol.finding import LAYOUT, find_recordings
from evalkit.protocol.split import FEWEST_SPEAKERS, Sizes, make_lists, split_speakers
from evalkit.tables import Meaning, Table
from evalkit.tables.meaning import UNSTATED
from evalkit.tables.recordings import join_details, keys_of, read_details
from evalkit.trials.units import FEWEST_UNITS

_PARTITION_MINUTES = 20  # less background audio than this for a gender is too little for a model of its own


@dataclass(frozen=True)
class Draft:
    path: Path
    sizes: pl.DataFrame
    """A row per `set`: `speakers`, `recordings`, `minutes`, and its `targets` and `nontargets` (null for none)."""
    background_minutes: float
    """What the smallest background model is trained on."""
    notes: list[str]


def init_protocol(
    audio: Path,
    out: Path,
    *,
    speakers: Path | None = None,
    meaning: Meaning = UNSTATED,
    pattern: str | None = None,
    channel: str | None = None,
    sizes: Sizes | None = None,
    max_trials: int = 100_000,
    seed: int = 0,
) -> Draft:
    """Write protocol.toml and its lists into `out`, replacing no file. `max_trials` bounds each condition.

    `meaning` is that of the table of `speakers`.
    """
    audio = audio.resolve()
    rng = np.random.default_rng(seed)
    sizes = sizes or Sizes()
    details = None if speakers is None else read_details(speakers, meaning)
    recordings = find_recordings(audio, pattern, channel)
    if details is not None:
        recordings = _with_genders(recordings, details)
    groups, notes = _split(recordings, audio, sizes, rng)
    recordings = pl.concat(groups).sort("id")

    files: dict[str, bytes] = {}
    trials = {}
    for name in ("dev", "eval"):
        members = [chosen for group in groups if len(chosen := group.filter(set=name))]
        if lists := [make_lists(chosen, max_trials // len(members), rng, sizes.enroll_seconds) for chosen in members]:
            enroll, trials[name] = (pl.concat(parts).sort("model", "recording") for parts in zip(*lists, strict=True))
            files |= {f"lists/{name}-enroll.tsv": _tsv(enroll), f"lists/{name}-trials.tsv": _tsv(trials[name])}

    minutes = [float(group.filter(set="background")["seconds"].sum()) / 60 for group in groups]
    partition = len(groups) > 1 and min(minutes) >= _PARTITION_MINUTES
    lowest = int(recordings["rate"].to_numpy().min())
    rate = next((usual for usual in (16_000, 8_000) if usual <= lowest), lowest)
    if recordings["rate"].n_unique() > 1:
        notes.append(f"Sample rates differ, from {lowest} Hz up. All audio will be resampled to {rate} Hz.")
    listed = recordings.drop("seconds", "rate").with_columns(path=f"{_route(out.resolve(), audio)}/" + pl.col("path"))
    files["recordings.tsv"] = _tsv(listed)
    files["protocol.toml"] = _protocol_text(audio.name, rate, partition, channel, list(trials), recordings).encode()
    write_new(out, files)
    smallest = min(minutes) if partition else sum(minutes)
    return Draft(out / "protocol.toml", _sizes(recordings, trials), smallest, notes + _cautions(recordings))


def _with_genders(recordings: pl.DataFrame, details: Table) -> pl.DataFrame:
    columns = ["speaker"] if "speaker" in details.columns else keys_of(details)
    genders = replace(details, cells=details.cells.select(list(dict.fromkeys([*columns, details.require("gender")]))))
    found = join_details(genders, recordings["id"], recordings["speaker"], "the recordings").columns
    rowless = found.get_column("speaker", default=found["gender"]).is_null()
    if len(missing := recordings["speaker"].filter(rowless).unique().sort()):
        raise InputError(f"{details.path}: it has no row for {first_few(missing)}. Spell each as its files do.")
    return recordings.with_columns(gender=found["gender"])


def _split(
    recordings: pl.DataFrame, audio: Path, sizes: Sizes, rng: np.random.Generator
) -> tuple[list[pl.DataFrame], list[str]]:
    """The groups within which trials are made, with the column `set`: each gender if that can be, or else everyone."""
    choices = [([recordings], ["Trials mix genders, which makes them easier. Give genders with --speakers."])]
    if "gender" in recordings and recordings["gender"].has_nulls():
        choices = [([recordings], ["Trials mix genders, since some speakers' gender is unknown."])]
    elif "gender" in recordings:
        apart = recordings.sort("gender", "id").partition_by("gender")
        choices = [(apart, []), ([recordings], ["Trials mix genders, since one gender has too few speakers."])]
    for groups, notes in choices:
        if all(sets := split_speakers(groups, sizes, rng)):
            chosen = {speaker: name for each in sets for speaker, name in each.items()}
            column = pl.col("speaker").replace_strict(chosen, default="background")
            return [group.with_columns(set=column) for group in groups], notes
    names = recordings["speaker"].unique().sort()
    raise InputError(
        f"{audio} has {len(names):,} speaker(s): {first_few(names)}. A protocol needs {FEWEST_SPEAKERS} or more, "
        f"two of them with several recordings. {LAYOUT}"
    )


def _one_session_speakers(recordings: pl.DataFrame) -> int:
    tried = recordings.filter(pl.col("set") != "background")
    return int((tried.group_by("speaker").agg(pl.col("session").n_unique())["session"] == 1).sum())


def _cautions(recordings: pl.DataFrame) -> list[str]:
    notes = []
    if count := _one_session_speakers(recordings):
        notes.append(
            f"{count:,} speakers in the trials have no second session folder. If their files share a session, error "
            "rates will look far better than they are across sessions."
        )
    tested = recordings.filter(set="eval")["speaker"].n_unique()
    if "dev" not in recordings["set"] and tested < FEWEST_UNITS:
        notes.append("There are too few speakers for a development set, for calibration, or for intervals.")
    if tested < 30:
        notes.append(f"With {tested} evaluation speakers, expect wide intervals.")
    background = recordings.filter(set="background")["speaker"]
    if background.is_empty():
        notes.append("There is no background, so only systems that train on nothing will run.")
    elif (repeated := background.filter(background.is_duplicated()).n_unique()) < 20:
        notes.append(
            f"{repeated} background speakers have several recordings. Systems that learn how speakers and sessions "
            "vary, or that use cohorts, need dozens."
        )
    return notes


def _sizes(recordings: pl.DataFrame, trials: dict[str, pl.DataFrame]) -> pl.DataFrame:
    def count(label: str) -> pl.Expr:
        counts = {name: int((each["label"] == label).sum()) for name, each in trials.items()}
        return pl.col("set").replace_strict(counts, default=None)

    sizes = recordings.group_by("set").agg(
        speakers=pl.col("speaker").n_unique(), recordings=pl.len(), minutes=pl.col("seconds").sum() / 60
    )
    return sizes.sort("set").with_columns(targets=count("target"), nontargets=count("nontarget"))


def _route(out: Path, audio: Path) -> str:
    """Relative where the two folders are close enough to be moved together."""
    near = audio.is_relative_to(out.parent) or out.is_relative_to(audio)
    return Path(os.path.relpath(audio, out) if near else audio).as_posix()


def _tsv(table: pl.DataFrame) -> bytes:
    """Quotes keep a name that starts with # from being read as a comment."""
    commented = table.to_series().str.starts_with("#").any()
    return table.write_csv(separator="\t", quote_style="non_numeric" if commented else "necessary").encode()


def _protocol_text(
    name: str, rate: int, partition: bool, channel: str | None, conditions: list[str], recordings: pl.DataFrame
) -> str:
    sessions = "may share a session" if _one_session_speakers(recordings) else "never share a session"
    lines = [
        "# Written by `evalkit init`, and yours to edit. Paths are relative to this file.",
        f"name = {json.dumps(name, ensure_ascii=False)}",
        f'description = "Speakers split at random into disjoint sets. Enrolment and test {sessions}."',
        f"sample_rate = {rate}  # audio at a higher rate is resampled",
        *(['partition = "gender"  # a background model for each gender'] if partition else []),
        'cost = "sre08"  # for minDCF: a preset, or { p_target = 0.01, c_miss = 10, c_fa = 1 }',
        '\n[corpora.audio]\nformat = "table"\npath = "recordings.tsv"',
        *([f'channel = "{channel}"'] if channel else []),
        *(['\n[background]\nwhere = { set = "background" }'] if "background" in recordings["set"] else []),
    ]
    for each in conditions:
        lines.append(f'\n[conditions.{each}]\nenroll = "lists/{each}-enroll.tsv"\ntrials = "lists/{each}-trials.tsv"')
    if "dev" in conditions:
        lines.append('calibrate_on = "dev"')
    return "\n".join(lines) + "\n"
