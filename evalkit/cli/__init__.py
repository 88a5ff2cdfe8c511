"""The command line: a thin layer over the Python API.

Command modules import the rest of evalkit inside their functions, so that `--help` stays quick.
"""

import atexit
import errno
import gc
import io
import logging
import os
import sys
from importlib import import_module

from evalkit.cli.app import app
from evalkit.errors import InputError, PluginError
from evalkit.text import printable

_IN_HELP_ORDER = "run installed cache scores report errors corpora check saved case scaffold"
for _module in _IN_HELP_ORDER.split():
    import_module(f"evalkit.cli.{_module}")


def _say(message: str) -> None:
    """Messages quote users' ids and paths, whose control characters must not reach the terminal."""
    print(*map(printable, message.split("\n")), sep="\n", file=sys.stderr)


class _StandardError(logging.Handler):
    """Looks the stream up for each message, since a live progress display replaces it."""

    def emit(self, record: logging.LogRecord) -> None:
        _say(f"{record.levelname.lower()}: {record.getMessage()}")


logging.getLogger("evalkit").addHandler(_StandardError(logging.WARNING))


def main(arguments: list[str] | None = None) -> None:
    """Exit status: 0 done, 2 the input is wrong, 130 interrupted, 1 anything else."""
    # Idle BLAS threads, and collections that find no garbage, would slow start-up and exit.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    sys.stdout = sys.stdout or io.StringIO()  # it may be closed
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(arguments, prog_name="evalkit")
    except (InputError, PluginError) as error:
        _say(f"error: {error}")
        sys.exit(2 if isinstance(error, InputError) else 1)
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EACCES, errno.EROFS, errno.EIO):
            raise
        _say(f"error: {error}. Finished steps are kept: mend this and run again.")
        sys.exit(1)
