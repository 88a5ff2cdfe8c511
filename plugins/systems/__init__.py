"""The built-in system files."""

from pathlib import Path

from evalkit.components import hookimpl


@hookimpl
def register_systems() -> list[Path]:
    return sorted(Path(__file__).parent.glob("*.toml"))
