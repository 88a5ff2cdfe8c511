"""A model in place of a system: MODEL or RECIPE:MODEL. A recipe is a system file that lacks only its backend."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from evalkit.components import Backend
from evalkit.components.registry import installed
from evalkit.errors import InputError, suggest
from evalkit.options import read_toml
from evalkit.text import readable

type Model = str | Path | Callable[..., Any]
DEFAULT_RECIPE = "as-shipped"
MODEL_FORMS = "A model is FILE.onnx, hf:ORG/REPO/FILE.onnx, FILE.py:NAME, or a file or folder of stored vectors."


def short_form(source: Model, folder: Path) -> dict[str, Any] | None:
    """The `model` and `recipe` that the argument stands for. None if it is not one of these forms."""
    if isinstance(source, str):
        recipe, colon, model = source.partition(":")
        if colon and recipe in installed().names("recipe"):
            return {"recipe": recipe, "model": model}
        if source in installed().names("system"):
            return None
        if source in installed().names("recipe") and not (folder / source).exists():
            raise InputError(f"'{source}' needs a model: write {source}:MODEL. {MODEL_FORMS}")
    if not callable(source) and (folder / source / "system.toml").is_file():
        return None
    return {"model": source} if _claim(source, folder) else None


def system_table(model: Model, recipe: str | None, folder: Path) -> dict[str, Any]:
    recipe = recipe or DEFAULT_RECIPE
    recipes = installed().names("recipe")
    if recipe not in recipes:
        raise InputError(f"there is no recipe called '{recipe}'. {suggest(str(recipe), recipes)}")
    if (claim := _claim(model, folder)) is None:
        raise InputError(f"'{model}' is not a model. {MODEL_FORMS}")
    backend, name, options = claim
    table = read_toml(installed().find_file("recipe", recipe))
    if not backend.uses_frames:
        table.pop("augment", None)  # there is no audio to make copies of
    name = readable(name if recipe == DEFAULT_RECIPE else f"{recipe}-{name}")
    return {"name": name, **table, "backend": {"use": backend.name, **options}}


def _claim(model: Model, folder: Path) -> tuple[type[Backend], str, dict[str, Any]] | None:
    for backend in installed().classes(Backend):
        if found := backend.for_model(model if callable(model) else str(model), folder):
            return backend, *found
    return None
