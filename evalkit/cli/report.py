"""evalkit report."""

import sys
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

import typer

from evalkit.cli.arguments import Names, command
from evalkit.cli.output import At, Metrics, Plots, TableStyle
from evalkit.text import printable


@command
def report(
    run: Annotated[Path, typer.Argument(metavar="RUN_DIR", help="The --out of an earlier run.")],
    table: TableStyle = "rich",
    metric: Metrics = None,
    intervals: Annotated[bool, typer.Option(help="Without them, paired differences are left out too.")] = True,
    plots: Plots = None,
    kind: Annotated[
        Names,
        typer.Option(metavar="NAME", help="Only this plot: det, sweep, histogram, tippett, ece, pav or bayes-error."),
    ] = None,
    at: At = None,
    nist: Annotated[
        str | None, typer.Option(metavar="FORM", help="Write submissions to OUT/nist-FORM: sre04, sre08, sre18, sre21.")
    ] = None,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="For plots and submissions; else RUN_DIR.")] = None,
) -> None:
    """Print a stored run's tables, or write its plots or NIST submissions."""
    from evalkit import report as reports
    from evalkit.runs.staging import one_writer

    reports.check_style(table)
    plots = plots or ("png" if kind or at else None)
    if plots:
        reports.check_plots(kind or (), plots)
    folder = run.parent if run.is_file() else run
    out = out or folder
    with one_writer(out) if (plots or nist) and out == folder and folder.is_dir() else nullcontext():
        results = reports.narrow(reports.read_run(run, scores=bool(plots or nist)), metric or (), intervals)
        written = reports.export_nist(results, out, nist) if nist else []
        if plots:
            written += reports.save_plots(results, out / "plots", kind or (), plots, at or ())
    if not (plots or nist) or table != "rich":
        reports.print_results(results, table)
    for path in written:
        print(f"Wrote {printable(str(path))}", file=sys.stderr)
