"""evalkit errors."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from evalkit.cli.app import command
from evalkit.cli.arguments import AtFa, AtScore, Conditions, Json, RunFolder
from evalkit.text import printable


@command
def errors(
    run: RunFolder,
    system: Annotated[
        str | None, typer.Option("--system", "-s", metavar="NAME", help="Else the one with the lowest EER.")
    ] = None,
    condition: Conditions = None,
    top: Annotated[int, typer.Option(min=1, metavar="N", help="How many to list of each kind.")] = 5,
    at_fa: AtFa = None,
    threshold: AtScore = None,
    listen: Annotated[Path | None, typer.Option(metavar="FILE.html", help="Write a page with the audio.")] = None,
    json: Json = False,
) -> None:
    """Say why a system errs: its worst trials, the speakers behind them, and suspect labels."""
    from evalkit import report
    from evalkit.diagnosis import diagnose

    diagnosis = diagnose(run, system, condition or (), top=top, at_fa=at_fa, threshold=threshold)
    if listen:
        report.write_listening_page(diagnosis, listen)
        print(f"Wrote {printable(str(listen))}", file=sys.stderr)
    if json:
        print(diagnosis.to_json())
    else:
        report.print_errors(diagnosis)
