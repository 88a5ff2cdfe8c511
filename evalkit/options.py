"""Typed settings from users' TOML files, with errors that name the file and the key."""

import ast
import inspect
import tomllib
from collections.abc import Mapping
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from textwrap import dedent
from typing import Any, Self, TypeAliasType, get_args

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator
from pydantic.fields import FieldInfo

from evalkit.errors import InputError, suggest


class Options(BaseModel):
    """Frozen, typed settings. A field's docstring is its help line; an unknown key is refused."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _read_keys(cls, values: Any) -> Any:
        if not isinstance(values, Mapping):
            return values
        known = {field.alias or name: field for name, field in cls.model_fields.items()}
        for key in values:
            if key not in known and cls.model_config["extra"] == "forbid":
                raise ValueError(f"unknown key '{key}'. {suggest(str(key), known)}")
        # TOML has no null, so "none" unsets an option that can be unset.
        optional = {key for key, field in known.items() if type(None) in get_args(declared_type(field))}
        unset = [key for key, value in values.items() if key in optional and isinstance(value, str) and value == "none"]
        return {**values, **dict.fromkeys(unset)}

    @classmethod
    def help_lines(cls) -> dict[str, str]:
        """Each field's docstring. Pydantic can collect these too, but would parse every class at each start-up."""
        found = {name: field.description or "" for name, field in cls.model_fields.items()}
        for base in reversed(cls.__mro__[: cls.__mro__.index(Options)]):
            with suppress(OSError, TypeError):  # a class with no source file
                for statement, after in pairwise(ast.parse(dedent(inspect.getsource(base))).body[0].body):  # type: ignore[attr-defined]
                    match statement, after:
                        case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(value=ast.Constant(value=str(text))):
                            found[name] = " ".join(text.split())
        return found

    @classmethod
    def parse(cls, values: Any, where: str) -> Self:
        """Validate users' values. `where` starts the message, as in 'system.toml: ubm'."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise InputError(f"{where}: {_describe(error)}") from None


def declared_type(field: FieldInfo) -> Any:
    """An option's type, also where a `type` statement gives it a name."""
    declared: Any = field.annotation
    while isinstance(declared, TypeAliasType):
        declared = declared.__value__
    return declared


def _describe(error: ValidationError) -> str:
    causes: dict[str, list[str]] = {}
    for problem in error.errors():
        # Pydantic adds each alternative of a union, such as "constrained-int", to the location.
        path = [str(part) for part in problem["loc"] if not _names_a_type(str(part))]
        got = "" if problem["type"] in ("missing", "value_error") else f" = {problem['input']!r}"
        causes.setdefault(".".join(path) + got, []).append(problem["msg"].removeprefix("Value error, "))
    return "; ".join(f"{key}: {', or '.join(why)}".removeprefix(": ") for key, why in causes.items())


def _names_a_type(part: str) -> bool:
    return "[" in part or part.startswith("constrained-") or part in ("int", "float", "str", "bool")


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: byte {error.start} is not UTF-8 text. Save the file as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path}: not valid TOML: {error}") from None


def has_path(value: Any) -> bool:
    return any(map(has_path, value)) if type(value) in (list, tuple) else isinstance(value, Path)


def located(value: Any, start: Path) -> Any:
    """An option's value, with each path in it made absolute from `start`."""
    if type(value) in (list, tuple):
        return type(value)(located(item, start) for item in value)
    return (start / value.expanduser()).resolve() if isinstance(value, Path) else value
