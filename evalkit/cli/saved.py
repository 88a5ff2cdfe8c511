"""evalkit export, enroll and verify."""

from pathlib import Path
from typing import Annotated

import typer

from evalkit.cli.app import command
from evalkit.cli.arguments import ChannelName, CostName, Json, OneSystem, Partition, ProtocolName, Scoring, Seed
from evalkit.cli.parsing import parse_channel
from evalkit.text import printable

ExportedFile = Annotated[Path, typer.Argument(metavar="SYSTEM_FILE", help="From `evalkit export`.")]
OutFile = Annotated[Path, typer.Option(metavar="FILE", help="The file to write.")]
Replace = Annotated[bool, typer.Option("--replace", help="Overwrite that file if it exists.")]


@command
def export(
    protocol: ProtocolName,
    system: OneSystem,
    out: OutFile,
    scoring: Scoring,
    condition: Annotated[
        str | None, typer.Option(metavar="NAME", help="Whose calibration to save; by default the first that has one.")
    ] = None,
    seed: Seed = 0,
    replace: Replace = False,
) -> None:
    """Save a trained and calibrated system as one file."""
    from evalkit.cli.progress import showing_progress
    from evalkit.saved import exporting

    options = scoring.arguments()
    options.update(condition=condition, seed=seed, replace=replace)
    with showing_progress() as progress:
        verifier = exporting.export(protocol, system, out, progress=progress, **options)
    print(f"Saved {verifier.name} to {out}, calibrated on the trials of '{verifier.calibrated_on}'.")


@command
def enroll(
    system_file: ExportedFile,
    recordings: Annotated[list[Path], typer.Argument(metavar="AUDIO...", help="Recordings of one speaker.")],
    out: OutFile,
    name: Annotated[str | None, typer.Option(help="The speaker's; by default the stem of the file.")] = None,
    partition: Partition = None,
    channel: ChannelName = None,
    replace: Replace = False,
) -> None:
    """Make a speaker's model with an exported system."""
    from evalkit.saved.verifier import Verifier

    speaker = Verifier(system_file).enroll(name or out.stem, recordings, partition, parse_channel(channel))
    speaker.save(out, replace)
    partition = f", as {speaker.partition!r}" if speaker.partition else ""
    print(printable(f"Enrolled {speaker.name!r} on {speaker.seconds:.1f} s of speech{partition}. Wrote {out}."))


@command
def verify(
    system_file: ExportedFile,
    recording: Annotated[Path, typer.Argument(metavar="AUDIO", help="The recording in question.")],
    speakers: Annotated[list[Path], typer.Argument(metavar="SPEAKER_FILE...", help="From `evalkit enroll`.")],
    partition: Partition = None,
    channel: ChannelName = None,
    cost: CostName = None,
    json: Json = False,
) -> None:
    """Give an LLR and a decision for each enrolled speaker, the most likely first."""
    from dataclasses import asdict
    from json import dumps

    from evalkit.cli.printing import print_table
    from evalkit.cost import Cost
    from evalkit.saved.verifier import Speaker, Verifier

    verifier = Verifier(system_file)
    chosen = Cost.of(cost or verifier.cost)
    verdicts = verifier.verify(recording, list(map(Speaker.load, speakers)), partition, parse_channel(channel), chosen)
    if skipped := len(speakers) - len(verdicts):
        typer.echo(f"Not compared, since their {verifier.partition_column} is another: {skipped} speakers.", err=True)
    if json:
        print(dumps({"threshold": chosen.threshold, "verdicts": list(map(asdict, verdicts))}, indent=2))
        return
    rows = []
    for each in verdicts:
        numbers = f"{each.enrolled_seconds:.1f}", f"{each.score:.4f}", f"{each.llr:+.2f}"
        rows.append((each.speaker, *numbers, "accept" if each.accepted else "reject"))
    print_table(("Speaker", "Enrolled, s", "Score", "LLR", "Decision"), rows, numbers=("Enrolled, s", "Score", "LLR"))
    print(f"The recording has {verdicts[0].test_seconds:.1f} s of speech.")
    print(f"Natural-log LLRs, calibrated on {verifier.calibrated_on!r}; accepted from {chosen.threshold:+.2f}.")
    print(chosen.caption)
