"""evalkit init and evalkit fetch."""

import math
import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer

from evalkit.cli.app import command
from evalkit.cli.arguments import ChannelName, ProtocolName, Reads, Seed
from evalkit.cli.parsing import meanings_of
from evalkit.text import printable

_USUAL_COMPONENTS = 512
_COMPONENTS_PER_MINUTE = 50  # a minute holds about 3,000 speech frames, which leaves each component 60


@command
def init(
    audio_dir: Annotated[Path, typer.Argument(help="Holds SPEAKER/FILE or SPEAKER/SESSION/FILE.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Gets protocol.toml and its lists.")],
    speakers: Annotated[Path | None, typer.Option(metavar="FILE", help="A table of speaker and gender.")] = None,
    pattern: Annotated[
        str | None, typer.Option(metavar="TEXT", help="Where names hold the speaker, as in '{speaker}_{session}_*'.")
    ] = None,
    dev: Annotated[str | None, typer.Option(metavar="N|P%", help="Development speakers; 0 for none.")] = None,
    eval_: Annotated[str | None, typer.Option("--eval", metavar="N|P%", help="Evaluation speakers.")] = None,
    enroll_seconds: Annotated[float, typer.Option(min=0.1, metavar="S", help="Enrol on files up to this much.")] = 120,
    read: Reads = None,
    channel: ChannelName = None,
    max_trials: Annotated[int, typer.Option(min=100, metavar="N", help="For each condition.")] = 100_000,
    seed: Seed = 0,
) -> None:
    """Turn folders of speakers into a protocol."""
    from evalkit.protocol.init import init_protocol
    from evalkit.protocol.split import Sizes

    draft = init_protocol(
        audio_dir,
        out,
        speakers=speakers,
        meaning=meanings_of(read, ["speakers"])["speakers"],
        pattern=pattern,
        channel=channel and channel.lower(),
        sizes=Sizes(dev, eval_, enroll_seconds),
        max_trials=max_trials,
        seed=seed,
    )
    print(f"{'Set':10}{'Speakers':>10}{'Recordings':>12}{'Minutes':>11}{'Targets':>10}{'Non-targets':>13}")
    for name, speaker_count, recordings, minutes, targets, nontargets in draft.sizes.iter_rows():
        trials = "" if targets is None else f"{targets:10,}{nontargets:13,}"
        print(f"{name:10}{speaker_count:10,}{recordings:12,}{minutes:11,.1f}{trials}")
    print()
    for note in draft.notes:
        print(f"Note: {note}")
    words = ["evalkit", "run", str(draft.path), "-s", "gmm-ubm", "-s", "vq-ubm"]
    supported = 2 ** int(math.log2(max(2, draft.background_minutes * _COMPONENTS_PER_MINUTE)))
    if not draft.background_minutes:
        words[3:] = ["-s", "MODEL.onnx"]
    elif supported < _USUAL_COMPONENTS:
        print(
            f"Note: {draft.background_minutes:.1f} minutes of background audio support about {supported} components, "
            f"not the usual {_USUAL_COMPONENTS}."
        )
        words += ["--set", f"ubm.components={supported}"]
    print(printable(f"Wrote {draft.path}. Next:"), printable(shlex.join(words)), sep="\n  ")


@command
def fetch(protocol: ProtocolName) -> None:
    """Download a protocol's free corpora, to where `run` finds them. EVALKIT_DATA chooses the folder."""
    from rich import progress
    from rich.console import Console

    from evalkit.protocol import fetch as fetching

    name = progress.TextColumn("{task.description}", markup=False)
    columns = (name, progress.BarColumn(), progress.DownloadColumn(), progress.TimeRemainingColumn())
    console = Console(stderr=True)
    bars = progress.Progress(*columns, console=console, disable=not console.is_terminal)
    tasks: dict[str, progress.TaskID] = {}

    def show(archive: str, done: int, size: int) -> None:
        if archive not in tasks:
            tasks[archive] = bars.add_task(printable(archive), total=size or None)
            if bars.disable:
                print(printable(f"Downloading {archive}"), file=sys.stderr)
        bars.update(tasks[archive], completed=done)

    for corpus, download in fetching.declared_downloads(protocol).items():
        with bars:
            state = "is now" if fetching.fetch(corpus, download, show) else "is already"
        print(printable(f"{corpus} {state} in {fetching.fetched_folder(corpus)}. {download.terms}".rstrip()))
