"""evalkit run and evalkit demo."""

import sys
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from evalkit.cli.arguments import COST_HELP, Names, ProtocolName, Training, command, option_values, pairs
from evalkit.cli.output import Request


@command
def run(
    protocol: ProtocolName,
    system: Annotated[list[str], typer.Option("--system", "-s", metavar="SYSTEM", help="A built-in name or a file.")],
    training: Training,
    request: Request,
    condition: Annotated[Names, typer.Option(metavar="NAME", help="Only this one, and what it calibrates on.")] = None,
    sweep: Annotated[Names, typer.Option(metavar="KEY=V1,V2", help="A result per value; several give a grid.")] = None,
    repeats: Annotated[int, typer.Option(min=1, metavar="N", help="Run with N seeds, and show the spread.")] = 1,
    cost: Annotated[str | None, typer.Option(metavar="NAME", help=f"{COST_HELP} By default, the protocol's.")] = None,
    scheduler: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask scheduler.")] = None,
) -> None:
    """Score systems on a protocol, and compare them. The run folder is runs/PROTOCOL by default."""
    from evalkit import running
    from evalkit.cli.progress import showing_progress

    source = Path(protocol).resolve()
    name = source.parent.name if source.name == "protocol.toml" else source.stem
    request = replace(request, out=request.out or Path("runs", name))
    options = request.arguments() | training.arguments()
    options["sweep"] = {key: option_values(text) for key, text in pairs(sweep, "--sweep KEY=V1,V2").items()}
    options |= {"conditions": condition or (), "repeats": repeats, "cost": cost, "scheduler": scheduler}
    with showing_progress() as progress:
        results = running.run(protocol, system, progress=progress, **options)
    request.show(results)


@command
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
    run(str(protocol), systems, Training(), Request(out=out / "run"))
    again = shlex.join(["evalkit", "run", str(protocol), *(word for name in systems for word in ("-s", name))])
    print("\nThe voices are synthetic: these figures say nothing about real speech.")
    print(f"{protocol} is an example to copy. This ran:\n  {again}")
