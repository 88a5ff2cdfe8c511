"""The built-in system files, and the recipes that make systems of models."""

from pathlib import Path

from evalkit.components import hookimpl


@hookimpl
def register_systems() -> list[Path]:
    return sorted(Path(__file__).parent.glob("*.toml"))


@hookimpl
def register_recipes() -> list[Path]:
    return sorted(Path(__file__).parent.glob("recipes/*.toml"))
