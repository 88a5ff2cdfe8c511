"""evalkit run and evalkit demo."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from evalkit.cli import arguments
from evalkit.cli.arguments import (
    AllowCommands,
    CacheFolder,
    Changes,
    DataFolders,
    Jobs,
    NoSpeech,
    PluginFiles,
    ProtocolName,
    Seed,
)
from evalkit.cli.output import At, Baseline, By, Json, Metrics, Output, Plots, Resamples, Style

commands = typer.Typer()
Names = list[str] | None


@commands.command()
def run(
    protocol: ProtocolName,
    system: Annotated[list[str], typer.Option("--system", "-s", metavar="SYSTEM", help="A built-in name or a file.")],
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="The run folder; by default runs/PROTOCOL.")] = None,
    condition: Annotated[Names, typer.Option(metavar="NAME", help="Only this one, and what it calibrates on.")] = None,
    data: DataFolders = None,
    changes: Changes = None,
    sweep: Annotated[Names, typer.Option(metavar="KEY=V1,V2", help="A result per value; several give a grid.")] = None,
    repeats: Annotated[int, typer.Option(min=1, metavar="N", help="Run with N seeds, and show the spread.")] = 1,
    seed: Seed = 0,
    no_speech: NoSpeech = "refuse",
    allow_commands: AllowCommands = False,
    metric: Metrics = None,
    by: By = None,
    baseline: Baseline = None,
    resamples: Resamples = 1000,
    table: Style = "rich",
    plots: Plots = None,
    at: At = None,
    json: Json = False,
    plugin: PluginFiles = None,
    cache: CacheFolder = None,
    jobs: Jobs = None,
    scheduler: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask scheduler.")] = None,
) -> None:
    """Score systems on a protocol, and compare them."""
    from evalkit import running
    from evalkit.cli.progress import showing_progress

    arguments.load_plugins(plugin)
    source = Path(protocol).resolve()
    out = out or Path("runs", source.parent.name if source.name == "protocol.toml" else source.stem)
    output = Output(table, out, plots, json, at or ())
    swept = {key: arguments.option_values(text) for key, text in arguments.pairs(sweep, "--sweep KEY=V1,V2").items()}
    with showing_progress() as progress:
        results = running.run(
            protocol,
            system,
            conditions=condition or (),
            data=arguments.pairs(data, "--data CORPUS=DIR"),
            settings=arguments.settings_from(changes),
            sweep=swept,
            seed=seed,
            repeats=repeats,
            no_speech=no_speech,  # type: ignore[arg-type]
            allow_commands=allow_commands,
            metrics=metric or (),
            by=by or (),
            baseline=baseline,
            resamples=resamples,
            cache=cache,
            jobs=jobs,
            scheduler=scheduler,
            progress=progress,
        )
    output.show(results)


@commands.command()
def demo(out: Annotated[Path, typer.Option(metavar="DIR", help="Where it all goes.")] = Path("evalkit-demo")) -> None:
    """Make a small corpus of synthetic voices, and compare two systems on it."""
    import shlex

    from evalkit.components.registry import installed
    from evalkit.demo import make_corpus
    from evalkit.options import read_toml

    print("Making synthetic voices...", file=sys.stderr)
    protocol = make_corpus(out)
    files = [entry for entry in installed().entries.values() if entry.kind == "system"]
    systems = [entry.name for entry in files if read_toml(entry.item).get("demo")]
    run(str(protocol), systems, out / "run")
    again = shlex.join(["evalkit", "run", str(protocol), *(word for name in systems for word in ("-s", name))])
    print("\nThe voices are synthetic: these figures say nothing about real speech.")
    print(f"{protocol} is an example to copy. This ran:\n  {again}")
