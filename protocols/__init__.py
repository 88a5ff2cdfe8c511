"""The built-in protocol files."""

from pathlib import Path

from evalkit.components import hookimpl


@hookimpl
def register_protocols() -> list[Path]:
    return sorted(Path(__file__).parent.glob("*.toml"))
