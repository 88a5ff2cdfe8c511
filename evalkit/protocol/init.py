"""From folders of speakers to a protocol that runs."""

import json
import logging
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import polars as pl

from evalkit.audio import Source, decode, probe
from evalkit.errors import InputError, first_few
from evalkit.new_files import write_new
from evalkit.protocol.lists import by_key
from evalkit.protocol.split import FEWEST_SPEAKERS, make_lists, split_speakers
from evalkit.tables import AUDIO_FILES, Table, read_recordings, speaker_folders

log = logging.getLogger(__name__)

_LAYOUT = "Lay the files out as SPEAKER/FILE or SPEAKER/SESSION/FILE, and give the folder that holds the speakers."
_CHANNELS: dict[str | None, int | Literal["mix"] | None] = {None: None, "a": 0, "b": 1, "mix": "mix"}
_SHORTEST_SECONDS = 0.5
_PARTITION_MINUTES = 20  # less background audio than this for a gender is too little for a model of its own
_NOT_FOR_LISTS = re.compile(r"[\x00-\x1f\\\ufeff\u200b]|^\s|\s/")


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
    channel: str | None = None,
    max_trials: int = 100_000,
    seed: int = 0,
) -> Draft:
    """Write protocol.toml and its lists into `out`, replacing no file. `max_trials` bounds each condition."""
    audio, rng = audio.resolve(), np.random.default_rng(seed)
    genders = None if speakers is None else _read_genders(speakers)
    recordings = _find_recordings(audio, channel)
    if genders is not None:
        recordings = _with_genders(recordings, genders)
    groups, notes = _split(recordings, audio, rng)
    recordings = pl.concat(groups).sort("id")

    files: dict[str, bytes] = {}
    trials = {}
    for name in ("dev", "eval"):
        members = [chosen for group in groups if len(chosen := group.filter(set=name))]
        if lists := [make_lists(chosen, max_trials // len(members), rng) for chosen in members]:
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


def _find_recordings(audio: Path, channel: str | None) -> pl.DataFrame:
    """`id`, `path`, `speaker`, `session`, `seconds` and `rate` of each usable file."""
    if not audio.is_dir():
        raise InputError(f"{audio} is not a folder. {_LAYOUT}")
    if channel not in _CHANNELS:
        raise InputError(f"--channel {channel}: write a (the first), b or mix.")
    files = speaker_folders(audio, "*")
    usable, left_out = [], []
    for name, path, speaker, session in _audio_files(audio, files).iter_rows():
        source = Source(str(audio / path), _CHANNELS[channel])
        try:
            if speaker is None:
                raise InputError(f"{source.path}: it is in no speaker's folder")
            if _NOT_FOR_LISTS.search(name):
                raise InputError(f"{source.path!r}: a list cannot hold this name")
            if (info := probe(source)).seconds < _SHORTEST_SECONDS:
                raise InputError(f"{source.path}: it is shorter than {_SHORTEST_SECONDS} s")
        except InputError as error:
            left_out.append(f"\n  {error}")
            continue
        if info.channels > 1 and channel is None:
            _require_equal_channels(source)
        usable.append((name, path, speaker, session, info.seconds, info.sample_rate))
    if left_out:
        log.warning("%d file(s) are left out, among them:%s", len(left_out), "".join(left_out[:10]))
    if usable and (lost := sorted({each for each in files["speaker"] if each} - {row[2] for row in usable})):
        log.warning("%d speaker(s) have no usable file: %s.", len(lost), first_few(lost, 20))
    if not usable:
        raise InputError(f"{audio} holds no usable audio. {_LAYOUT}")
    columns = dict.fromkeys(["id", "path", "speaker", "session"], pl.String) | {"seconds": pl.Float64, "rate": pl.Int64}
    return pl.DataFrame(usable, columns, orient="row")


def _audio_files(audio: Path, files: pl.DataFrame) -> pl.DataFrame:
    """Those with a usual ending, or with another one whose first file is audio."""
    endings = files["path"].str.extract(r"(\.[^./]*)$").str.to_lowercase().fill_null("no ending")
    others = []
    for ending, path in zip(
        endings.unique(maintain_order=True), files["path"].gather(endings.arg_unique()), strict=True
    ):
        try:
            if f"*{ending}" not in AUDIO_FILES:
                probe(Source(str(audio / path)))
        except InputError:
            others.append(ending)
    if count := endings.is_in(others).sum():
        log.warning("%d file(s) are left out, since they are not audio: %s.", count, first_few(others, 20))
    return files.filter(~endings.is_in(others))


def _require_equal_channels(source: Source) -> None:
    try:
        next(decode([source]))
    except InputError as error:
        raise InputError(str(error).replace("`channel`", "--channel")) from None


def _read_genders(path: Path) -> Table:
    table = read_recordings(path)
    if table.has_header:
        table = table.named(speaker=table.find("speaker", "id") or table.require("speaker"))
    elif len(table.columns) == 2:
        table = table.named(speaker="1", gender="2")
    table = table.with_columns(gender=table.genders(table.require("gender")), speaker=table.text("speaker"))
    return by_key(Table(path, table.cells.select("speaker", "gender"), table.lines), ["speaker"])


def _with_genders(recordings: pl.DataFrame, genders: Table) -> pl.DataFrame:
    if len(missing := recordings.join(genders.cells, on="speaker", how="anti")["speaker"].unique().sort()):
        raise InputError(
            f"{genders.path}: it has no row for {first_few(missing)}. Its speakers, such as "
            f"'{genders.cells['speaker'][0]}', must be spelled as their folders are."
        )
    return recordings.join(genders.cells, on="speaker", maintain_order="left")


def _split(recordings: pl.DataFrame, audio: Path, rng: np.random.Generator) -> tuple[list[pl.DataFrame], list[str]]:
    """The groups within which trials are made, with the column `set`: each gender if that can be, or else everyone."""
    choices = [([recordings], ["Trials mix genders, which makes them easier. Give genders with --speakers."])]
    if "gender" in recordings and recordings["gender"].has_nulls():
        choices = [([recordings], ["Trials mix genders, since some speakers' gender is unknown."])]
    elif "gender" in recordings:
        apart = recordings.sort("gender", "id").partition_by("gender")
        choices = [(apart, []), ([recordings], ["Trials mix genders, since one gender has too few speakers."])]
    for groups, notes in choices:
        if all(sets := [split_speakers(group, rng) for group in groups]):
            chosen = {speaker: name for each in sets for speaker, name in each.items()}
            column = pl.col("speaker").replace_strict(chosen, default="background")
            return [group.with_columns(set=column) for group in groups], notes
    names = recordings["speaker"].unique().sort()
    raise InputError(
        f"{audio} has {len(names):,} speaker(s): {first_few(names)}. A protocol needs {FEWEST_SPEAKERS} or more, "
        f"two of them with several recordings. {_LAYOUT}"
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
    if "dev" not in recordings["set"]:
        notes.append("There are too few speakers for a development set, for calibration, or for intervals.")
    if (tested := recordings.filter(set="eval")["speaker"].n_unique()) < 30:
        notes.append(f"With {tested} evaluation speakers, expect wide intervals.")
    background = recordings.filter(set="background")["speaker"]
    if (repeated := background.filter(background.is_duplicated()).n_unique()) < 20:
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
        '\n[background]\nwhere = { set = "background" }',
    ]
    for each in conditions:
        lines.append(f'\n[conditions.{each}]\nenroll = "lists/{each}-enroll.tsv"\ntrials = "lists/{each}-trials.tsv"')
    if "dev" in conditions:
        lines.append('calibrate_on = "dev"')
    return "\n".join(lines) + "\n"
