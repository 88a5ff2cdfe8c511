"""A case's arguments as they are typed: degradations in short, and the command that repeats it."""

import json
import re
import shlex
from collections.abc import Mapping, Sequence
from os import PathLike, fspath
from pathlib import Path
from typing import Any

from evalkit.components import AudioStage
from evalkit.components.registry import installed
from evalkit.errors import InputError
from evalkit.options import has_path, located
from evalkit.text import readable

type StageSpec = str | Mapping[str, Any]
_NEXT_OPTION = re.compile(r",(?=\s*\w+\s*=)")  # a path may hold a comma too


def make_stage(spec: StageSpec, where: str) -> AudioStage:
    """From a table as in a system file, or from text such as 'noise:snr_db=10,sound=pink'."""
    table = dict(spec) if isinstance(spec, Mapping) else _as_table(spec, where)
    stage = installed().create(AudioStage, table, where)
    paths = {key: located(value, Path.cwd()) for key, value in stage if has_path(value)}
    return stage.model_copy(update=paths)


def stage_text(spec: StageSpec) -> str:
    if isinstance(spec, str):
        return spec
    options = ",".join(f"{key}={value_text(value)}" for key, value in spec.items() if key != "use")
    return f"{spec['use']}:{options}".removesuffix(":")


def value_text(value: Any) -> str:
    """As TOML writes it, which is how --set reads it."""
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{json.dumps(key)}={value_text(each)}" for key, each in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(value_text, value)) + "]"
    return json.dumps("none" if value is None else value, ensure_ascii=False, default=fspath)


def command_line(protocol: str | Path, options: Mapping[str, Sequence[str | PathLike[str] | None]]) -> str:
    """Each flag with each of its values that is not empty. A value of None stands for a flag that takes none."""
    words = ["evalkit", "case", readable(protocol)]
    for flag, values in options.items():
        for value in values:
            if value != "":
                words += [flag] if value is None else [flag, readable(value)]
    return shlex.join(words)


def _as_table(text: str, where: str) -> dict[str, Any]:
    name, _, options = text.partition(":")
    table: dict[str, Any] = {"use": name.strip()}
    for option in _NEXT_OPTION.split(options) if options else ():
        key, equals, value = (part.strip() for part in option.partition("="))
        if not equals or key in table:
            raise InputError(f"{where} '{text}': write NAME:OPTION=VALUE,OPTION=VALUE, as in noise:snr_db=10.")
        try:
            table[key] = json.loads(value)
        except ValueError:
            table[key] = value
    return table
