"""Kaldi data directories."""

from pathlib import Path
from string import ascii_lowercase
from typing import Literal

import polars as pl

from evalkit.components import Reader
from evalkit.errors import InputError
from evalkit.tables import Table, read_lines, read_table

from .places import from_recipe

# Commands that only decode one file are read directly. Anything that a shell would expand keeps a command a command.
_FILE = r"""(?<file>[^\s|&;<>()$`\\"'*?\[\]{}#~-][^\s|&;<>()$`\\"'*?\[\]{}]*|'[^']+'|"[^"$`\\]+")"""
_DECODERS = (
    rf"sph2pipe(?:\s+(?:-p|-f\s*(?:wav|rif|sph)|-c\s*(?<channel>[12])))*\s+{_FILE}",
    rf"flac(?:\s+(?:-[cds]+|--(?:decode|stdout|silent|totally-silent)))+\s+{_FILE}",
    rf"sox(?:\s+-t\s*(?:wav|flac|sph))?\s+{_FILE}(?:\s+(?:-t\s*wav|-b\s*16|-e\s*signed(?:-integer)?|-r\s*16(?:k|000)))+"
    r"\s+-(?:\s+remix\s+(?<channel>[1-9])|\s+channels\s+(?<mix>1))?",
    rf"ffmpeg(?:\s+(?:-v\s+\w+|-nostdin))*\s+-i\s+{_FILE}(?:\s+(?:-f\s+wav|-acodec\s+pcm_s16le))+\s+-",
    rf"cat\s+{_FILE}",
)


class Kaldi(Reader):
    """A data directory: wav.scp or feats.scp, with segments, utt2spk and spk2gender where it has them."""

    name = "kaldi"
    scp: Literal["auto", "wav", "feats"] = "auto"
    """Whether recordings are the audio of wav.scp or the stored features of feats.scp. "auto" prefers audio."""

    def recordings(self, path: Path) -> Table:
        stored = self.scp == "feats" or (self.scp == "auto" and not (path / "wav.scp").exists())
        if not (scp := path / ("feats.scp" if stored else "wav.scp")).is_file():
            wanted = "wav.scp or feats.scp" if self.scp == "auto" else scp.name
            raise InputError(f"{path}: there is no {wanted} here. Give a Kaldi data directory.")
        table = _entries(scp, "path")
        table = from_recipe(table if stored else _without_decoders(table), path)
        if not stored and (path / "segments").exists():
            table = _segments(path / "segments", table)
        if (path / "utt2spk").exists():
            table = _looked_up(table, "id", _entries(path / "utt2spk", "speaker"))
            if (path / "spk2gender").exists():
                genders = _entries(path / "spk2gender", "gender")
                table = _looked_up(table, "speaker", genders.with_columns(gender=genders.genders("gender")))
            speaker = pl.col("speaker")  # Kaldi makes an utterance of an unknown speaker a speaker of its own
            is_known = (speaker != pl.col("id")) | speaker.is_duplicated()
            table = table.with_columns(speaker=pl.when(is_known).then(speaker))
        return table


def _entries(path: Path, value: str) -> Table:
    """Lines split at their first white space, into `id` and `value`."""
    lines = read_lines(path)
    cells = lines.cells["text"].str.extract_groups(rf"^(?<id>\S+)\s+(?<{value}>.+)$").struct.unnest()
    lines.refuse("text", cells["id"].is_null(), f"needs an id, a space and a {value}.")
    table = Table(path, cells, lines.lines, has_header=True)
    table.refuse("id", ~cells["id"].is_first_distinct(), "is also on an earlier line. Keep one of them.")
    return table


def _without_decoders(table: Table) -> Table:
    table = table.with_columns(channel=pl.lit(None, pl.String))
    if not table.cells["path"].str.ends_with("|").any():
        return table
    table = table.with_columns(or_mono=table.cells["path"].str.extract("(sph2pipe) "))
    for decoder in _DECODERS:
        found = table.cells["path"].str.extract_groups(rf"^(?:[\w./+-]*/)?{decoder}\s*\|$").struct.unnest()
        table = table.with_columns(path=found["file"].str.strip_chars("'\"").fill_null(table.cells["path"]))
        if "channel" in found:
            letters = _letters(found["channel"].cast(int) - 1)
            table = table.with_columns(channel=letters.fill_null(table.cells["channel"]))
        if "mix" in found:
            table = table.with_columns(channel=found["mix"].replace("1", "mix").fill_null(table.cells["channel"]))
    return table


def _segments(path: Path, files: Table) -> Table:
    table = read_table(path, separator=" ")
    if len(table.columns) not in (4, 5):
        raise InputError(f"{table.at(0)}: a segment needs its id, its recording, a start and an end.")
    table = table.named(id="1", session="2", start="3", end="4", side=table.find("5"))
    table = table.with_columns(end=pl.when(pl.Series(table.numbers("end")) != -1).then("end"))  # -1: to the end
    table = _looked_up(table, "session", files)
    if "side" in table.columns:  # it counts from 0, in what the command gives
        sides = pl.Series(table.numbers("side")).cast(pl.Int64)
        chosen = table.cells["channel"]
        table.refuse("side", chosen.is_not_null() & (sides != 0), "is not 0, but its command gives only one channel.")
        table = table.with_columns(channel=chosen.fill_null(_letters(sides)))
    return table


def _looked_up(table: Table, column: str, entries: Table) -> Table:
    known = table.cells[column].is_in(entries.cells["id"].implode())
    table.refuse(column, ~known, f"is not in {entries.path}. Add it there, or remove this line.")
    cells = table.cells.join(entries.cells, left_on=column, right_on="id", how="left", maintain_order="left")
    return Table(table.path, cells, table.lines, has_header=True)


def _letters(channels: pl.Series) -> pl.Series:
    """From numbers that count from 0."""
    return channels.cast(pl.String).replace({str(number): letter for number, letter in enumerate(ascii_lowercase)})
