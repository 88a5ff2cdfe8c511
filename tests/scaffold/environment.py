"""A throwaway virtual environment that sees the test environment's packages, so that pip can run and alter nothing."""

import os
import shlex
import site
import sysconfig
import venv
from pathlib import Path


def throwaway_environment(folder):
    """The variables of a shell in which it is active. Pip is kept from every index."""
    venv.create(folder, symlinks=True)
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": str(folder)}))
    lines = [f"import site; site.addsitedir({outer!r})\n" for outer in site.getsitepackages()]
    (packages / "outer.pth").write_text("".join(lines))
    for command in ("evalkit", "pip", "pytest"):
        script = folder / "bin" / command
        script.write_text(f'#!/bin/sh\nexec {shlex.quote(str(folder / "bin/python"))} -P -m {command} "$@"\n')
        script.chmod(0o755)
    return os.environ | {
        "PATH": f"{folder / 'bin'}{os.pathsep}{os.environ['PATH']}",
        "VIRTUAL_ENV": str(folder),
        "PIP_NO_INDEX": "1",
        "PIP_NO_BUILD_ISOLATION": "0",  # pip reads this as build_isolation = 0
        "PIP_DISABLE_PIP_VERSION_CHECK": "1",
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        # Tests start many interpreters. These compile each module once in a session, whatever the outer settings.
        "PYTHONDONTWRITEBYTECODE": "",
        "PYTHONPYCACHEPREFIX": str(Path(os.environ["EVALKIT_CACHE"]).with_name("bytecode")),
        "MPLBACKEND": "agg",
    }
