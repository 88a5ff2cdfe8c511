"""evalkit run, robustness and demo."""

import sys
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from evalkit.cli.app import command
from evalkit.cli.arguments import CostName, Json, Names, ProtocolName, Scoring, Seed, Systems
from evalkit.cli.output import Metrics, Plots, Request, Resamples, TableStyle
from evalkit.cli.parsing import option_values, pairs


@command
def run(
    protocol: ProtocolName,
    system: Systems,
    scoring: Scoring,
    request: Request,
    condition: Annotated[Names, typer.Option(metavar="NAME", help="Only this one, and what it calibrates on.")] = None,
    sweep: Annotated[Names, typer.Option(metavar="KEY=V1,V2", help="A result per value; several give a grid.")] = None,
    repeats: Annotated[int, typer.Option(min=1, metavar="N", help="Run with N seeds, and show the spread.")] = 1,
    cost: CostName = None,
    scheduler: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask scheduler.")] = None,
) -> None:
    """Score systems on a protocol, and compare them. The run folder is runs/PROTOCOL by default."""
    from evalkit import running
    from evalkit.cli.progress import showing_progress

    request = replace(request, out=request.out or Path("runs", _short_name(protocol)))
    options = request.arguments() | scoring.arguments()
    options["sweep"] = {key: option_values(text) for key, text in pairs(sweep, "--sweep KEY=V1,V2").items()}
    options |= {"conditions": condition or (), "repeats": repeats, "cost": cost, "scheduler": scheduler}
    with showing_progress() as progress:
        results = running.run(protocol, system, progress=progress, **options)
    request.show(results)


@command
def robustness(
    protocol: ProtocolName,
    system: Systems,
    scoring: Scoring,
    condition: Annotated[str | None, typer.Option(metavar="NAME", help="By default, the protocol's last.")] = None,
    kind: Annotated[Names, typer.Option(metavar="NAME", help="Only this kind of degradation, such as room.")] = None,
    grid: Annotated[Path | None, typer.Option(metavar="FILE", help="Your own, instead of the standard one.")] = None,
    metric: Metrics = None,
    resamples: Resamples = 1000,
    seed: Seed = 0,
    table: TableStyle = "rich",
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="By default, runs/PROTOCOL-robustness.")] = None,
    plots: Plots = "png",
    json: Json = False,
) -> None:
    """Score systems on a standard grid of degradations, and compare each point with clean audio."""
    from evalkit import stressing
    from evalkit.cli.progress import showing_progress

    out = out or Path("runs", f"{_short_name(protocol)}-robustness")
    request = Request(metric=metric, table=table, out=out, plots=plots, json=json)
    request.arguments()
    options = scoring.arguments()
    options |= {"condition": condition, "grid": grid or stressing.STANDARD, "kinds": kind or ()}
    options |= {"metrics": metric or (), "resamples": resamples, "seed": seed}
    with showing_progress() as progress:
        results = stressing.robustness(protocol, system, progress=progress, **options)
    request.show(results, kinds=["sweep"])


def _short_name(protocol: str) -> str:
    source = Path(protocol).resolve()
    return source.parent.name if source.name == "protocol.toml" else source.stem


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
    run(str(protocol), systems, Scoring(), Request(out=out / "run"))
    again = shlex.join(["evalkit", "run", str(protocol), *(word for name in systems for word in ("-s", name))])
    print("\nThe voices are synthetic: these figures say nothing about real speech.")
    print(f"{protocol} is an example to copy. This ran:\n  {again}")
