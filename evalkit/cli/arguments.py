"""The options that several commands share. A dataclass is a group, which a command takes as one parameter."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

from evalkit.cli.parsing import data_folders, option_value, pairs

Names = list[str] | None
_SYSTEM = typer.Option("--system", "-s", metavar="SYSTEM", help="A built-in name, a file or a model.")
_COST = "A preset such as sre08, evalita or voxsrc, or p_target=P,c_miss=C,c_fa=C[,normalize=true]."

ProtocolName = Annotated[str, typer.Argument(metavar="PROTOCOL", help="A built-in name or a file.")]
RunFolder = Annotated[Path, typer.Argument(metavar="RUN_DIR", help="The --out of an earlier run.")]
OneSystem = Annotated[str, _SYSTEM]
Systems = Annotated[list[str], _SYSTEM]
Conditions = Annotated[Names, typer.Option(metavar="NAME", help="Only this condition.")]
CostName = Annotated[
    str | None, typer.Option(metavar="NAME", help=f"{_COST} By default the protocol's; for score files, sre08.")
]
AtFa = Annotated[float | None, typer.Option(metavar="RATE", help="Decide at this false-alarm rate.")]
AtScore = Annotated[float | None, typer.Option(metavar="X", help="Decide at this score.")]
Partition = Annotated[str | None, typer.Option(metavar="VALUE", help="Such as a gender; by default, as it sounds.")]
ChannelName = Annotated[str | None, typer.Option(metavar="A|B|mix", help="Of recordings with two different channels.")]
DataFolders = Annotated[Names, typer.Option("--data", metavar="CORPUS=DIR", help="Where a corpus is.")]
AllowCommands = Annotated[bool, typer.Option("--allow-commands", help="Run the shell commands in the lists.")]
CacheFolder = Annotated[Path | None, typer.Option(metavar="DIR", help="By default $EVALKIT_CACHE, or the user's.")]
Reads = Annotated[
    Names, typer.Option("--read", metavar="FILE.KEY=VALUE", help="Say what a file means, as in key.columns.label=6.")
]
Seed = Annotated[int, typer.Option(min=0, metavar="N", help="Of all that is random.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON instead.")]


@dataclass(frozen=True)
class Training:
    """For every command that trains a system."""

    data: DataFolders = None
    changes: Annotated[
        Names, typer.Option("--set", metavar="KEY=VALUE", help="Change an option anywhere, as in ubm.components=64.")
    ] = None
    allow_commands: AllowCommands = False
    cache: CacheFolder = None
    jobs: Annotated[int | None, typer.Option(min=1, max=4096, metavar="N", help="Threads; by default all CPUs.")] = None

    def arguments(self) -> dict[str, Any]:
        changes = pairs(self.changes, "--set KEY=VALUE")
        return {
            "data": data_folders(self.data),
            "settings": {key: option_value(text) for key, text in changes.items()},
            "allow_commands": self.allow_commands,
            "cache": self.cache,
            "jobs": self.jobs,
        }


@dataclass(frozen=True)
class Scoring(Training):
    """For those that also score all of a protocol's trials."""

    no_speech: Annotated[
        str, typer.Option(metavar="refuse|neutral", help="For enrolments and tests with no speech: neutral scores 0.")
    ] = "refuse"

    def arguments(self) -> dict[str, Any]:
        return super().arguments() | {"no_speech": self.no_speech}
