"""Runs a command and measures it. Linux only."""

import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

ROOT = Path(__file__).resolve().parents[1]
EVALKIT = (sys.executable, "-m", "evalkit")
_THREAD_LIMITS = ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS")


class Failed(Exception):
    """A command's status and the end of its output."""


@dataclass
class Usage:
    seconds: float = 0
    private_bytes: int = 0
    """The sampled peak over the process and its children, without mapped files. Forks count shared pages again."""
    resident_bytes: int = 0
    """The same, with mapped files."""
    output: str = ""
    """What it printed, without its messages."""


def measure(command: Sequence[object], variables: Mapping[str, str] | None = None) -> Usage:
    """Limits on threads are not inherited: each contender sets its own."""
    inherited = {name: value for name, value in os.environ.items() if name not in _THREAD_LIMITS}
    usage, finished = Usage(), threading.Event()
    with (
        tempfile.TemporaryFile("w+", errors="replace") as output,
        tempfile.TemporaryFile("w+", errors="replace") as log,
    ):
        start = time.perf_counter()
        process = subprocess.Popen(
            list(map(str, command)), cwd=ROOT, env={**inherited, **(variables or {})}, stdout=output, stderr=log
        )
        threading.Thread(target=_watch, args=(psutil.Process(process.pid), usage, finished), daemon=True).start()
        status = process.wait()
        usage.seconds = time.perf_counter() - start
        finished.set()
        output.seek(0)
        usage.output = output.read()
        if status:
            log.seek(0)
            raise Failed(f"status {status}: {(usage.output + log.read())[-2000:].strip()}")
    return usage


def _watch(process: psutil.Process, usage: Usage, finished: threading.Event) -> None:
    family, ticks = [process], 0
    while not finished.wait(0.02):
        ticks += 1
        found = []
        with suppress(psutil.Error):
            if ticks % 10 == 0:  # finding children reads every process's status
                family = [process, *process.children(recursive=True)]
        for member in family:
            with suppress(psutil.Error):
                found.append(member.memory_info())
        usage.private_bytes = max(usage.private_bytes, sum(memory.rss - memory.shared for memory in found))
        usage.resident_bytes = max(usage.resident_bytes, sum(memory.rss for memory in found))
