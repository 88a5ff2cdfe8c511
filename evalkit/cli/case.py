"""evalkit case."""

import json
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from evalkit.cli.app import app, command
from evalkit.cli.arguments import (
    ChannelName,
    Json,
    Names,
    OneSystem,
    Partition,
    ProtocolName,
    Seed,
    Training,
)
from evalkit.cli.parsing import pairs, parse_channel
from evalkit.errors import InputError
from evalkit.text import printable


@dataclass(frozen=True)
class Wording:
    title: Annotated[str, typer.Option(metavar="TEXT", help="The case's name or number.")] = ""
    same_speaker: Annotated[str, typer.Option(metavar="TEXT", help="That proposition, in your words.")] = ""
    different_speaker: Annotated[str, typer.Option(metavar="TEXT", help="The alternative to it.")] = ""
    population: Annotated[str, typer.Option(metavar="TEXT", help="Whom the validation's speakers stand for.")] = ""


@command
def case(
    protocol: ProtocolName,
    system: OneSystem,
    known: Annotated[list[Path], typer.Option(metavar="FILE...", help="Recordings of the known speaker.")],
    questioned: Annotated[list[Path], typer.Option(metavar="FILE", help="The recording in question.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="For case.html, case.json and validation.tsv.")],
    wording: Wording,
    training: Training,
    degrade_known: Annotated[
        Names, typer.Option(metavar="STAGE", help="Degrade the validation's known side, as in codec:format=gsm.")
    ] = None,
    degrade_questioned: Annotated[
        Names, typer.Option(metavar="STAGE", help="And its questioned side, as in noise:snr_db=10,sound=pink.")
    ] = None,
    condition: Annotated[
        str | None, typer.Option(metavar="NAME", help="Validate on this one; by default, that with the most speakers.")
    ] = None,
    where: Annotated[Names, typer.Option(metavar="COLUMN=V1,V2", help="Validate on these recordings alone.")] = None,
    partition: Partition = None,
    known_channel: ChannelName = None,
    questioned_channel: ChannelName = None,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Validate a system under a forensic case's conditions, and give the case's likelihood ratio."""
    from evalkit import report
    from evalkit.cli.progress import showing_progress
    from evalkit.forensic import casework

    if len(questioned) > 1:
        raise InputError("give one questioned recording. Several may hold several speakers, so each is a case.")
    options = training.arguments()
    with showing_progress() as progress:
        found = casework.case(
            protocol,
            system,
            known,
            questioned[0],
            out=out,
            degrade_known=degrade_known or (),
            degrade_questioned=degrade_questioned or (),
            condition=condition,
            where={column: text.split(",") for column, text in pairs(where, "--where COLUMN=V1,V2").items()},
            partition=partition,
            known_channel=parse_channel(known_channel),
            questioned_channel=parse_channel(questioned_channel),
            seed=seed,
            progress=progress,
            **vars(wording),
            **options,
        )
    print(json.dumps(json.loads(found.to_json()), indent=2) if as_json else report.case_text(found))
    print(printable(f"The report is {out / 'case.html'}"), file=sys.stderr)


class _WithFileLists(TyperCommand):
    """Reads `--known a b` as `--known a --known b`, since a shell's pattern gives that."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        words: list[str] = []
        for word in args:
            if words[-2:-1] in (["--known"], ["--questioned"]) and not word.startswith("-"):
                words.append(words[-2])
            words.append(word)
        return super().parse_args(ctx, words)


app.registered_commands[-1].cls = _WithFileLists
