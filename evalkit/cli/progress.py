"""Progress on standard error: bars with the time left on a terminal, plain lines elsewhere."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress as Bars, TaskProgressColumn, TextColumn, TimeRemainingColumn

from evalkit.chain.store import Advance, Progress
from evalkit.text import printable

LINE_SECONDS = 15
QUICK_SECONDS = 1
"""A quicker step leaves no line."""


@contextmanager
def showing_progress() -> Iterator[Progress]:
    console = Console(stderr=True)
    if not console.is_interactive:
        yield _lines
        return
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn(), TimeRemainingColumn()
    with Bars(*columns, console=console, transient=True, redirect_stdout=False) as bars:

        @contextmanager
        def bar(label: str, total: int) -> Iterator[Advance]:
            task = bars.add_task(printable(label), total=total)
            started = time.monotonic()
            try:
                yield lambda: bars.advance(task)
            finally:
                bars.remove_task(task)
            if (seconds := time.monotonic() - started) >= QUICK_SECONDS:
                console.print(f"{printable(label)}: {seconds:.1f} s", style="dim", markup=False, highlight=False)

        yield bar


@contextmanager
def _lines(label: str, total: int) -> Iterator[Advance]:
    started = shown = time.monotonic()
    done = 0
    label = printable(label)

    def advance() -> None:
        nonlocal done, shown
        done += 1
        if time.monotonic() - shown > LINE_SECONDS:
            shown = time.monotonic()
            left = (shown - started) * (total - done) / done
            print(f"{label}: {done / total:.0%}, about {left:.0f} s left", file=sys.stderr)

    yield advance
    if (seconds := time.monotonic() - started) >= QUICK_SECONDS:
        print(f"{label}: {seconds:.1f} s", file=sys.stderr)
