"""Writes the reference pages that come from the code: commands, components, and the keys of users' files."""

import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import typer.main

from evalkit.cli.app import app
from evalkit.cli.installed import option_rows, summary
from evalkit.components.hooks import COMPONENT_HOOKS
from evalkit.components.registry import installed
from evalkit.cost import PRESETS, Cost
from evalkit.options import Options
from evalkit.protocol.schema import ConditionSpec, CorpusSpec, ListFile, ProtocolSpec, SetSpec
from evalkit.system import SystemSpec
from evalkit.text import settings

FOLDER = Path(__file__).with_name("reference")
GENERATED = "Generated from the code by `docs/generate.py`."
SECTIONS: dict[str, type[Options]] = {
    "Protocol": ProtocolSpec,
    "Corpus": CorpusSpec,
    "Set": SetSpec,
    "Condition": ConditionSpec,
    "List": ListFile,
    "Cost": Cost,
    "System": SystemSpec,
}


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [headings, ["---" for _ in headings], *rows]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def cell(text: str) -> str:
    """A help line, with what Markdown would act on escaped outside its code spans."""
    pieces = text.split("`")
    pieces[::2] = [re.sub(r"[|<*\\]", lambda mark: f"&#{ord(mark[0])};", piece) for piece in pieces[::2]]
    return "`".join(pieces)


def commands() -> Iterator[str]:
    yield "# Commands"
    yield f"{GENERATED} `evalkit COMMAND --help` prints the same. Every command takes `--plugin FILE.py`."
    for name, command in typer.main.get_command(app).commands.items():
        yield f"## `{name}`"
        yield command.help
        if rows := [parameter_row(each) for each in command.params if each.name != "plugin"]:
            yield table(("Argument", "Default", "Meaning"), rows)


def parameter_row(parameter: Any) -> tuple[str, str, str]:
    if parameter.param_type_name == "argument":
        spelling = parameter.metavar or parameter.name.upper()
    else:
        flags = ", ".join([*parameter.opts, *parameter.secondary_opts])
        value = parameter.metavar or ("" if parameter.is_flag else "TEXT")
        spelling = f"{flags} {value.replace('|', ' / ')}".strip()
    default = "" if parameter.default in (None, "") or parameter.default is False else str(parameter.default)
    return f"`{spelling}`", "required" if parameter.required else default, cell(parameter.help or "")


def components() -> Iterator[str]:
    yield "# Components"
    yield f"{GENERATED} `evalkit show NAME` prints the same, and [Methods](methods.md) has the equations."
    for base in COMPONENT_HOOKS.values():
        yield f"## {base.kind}"
        for entry in installed().entries.values():
            if not entry.built_in or entry.kind != base.kind:
                continue
            yield f"### `{entry.name}`"
            yield summary(entry)
            if roles := getattr(entry.item, "roles", ()):
                yield f"Trains on: {', '.join(f'`{role}`' for role in roles)}."
            if rows := option_rows(entry):
                cells = [(f"`{name}`", f"`{default}`", cell(text)) for name, default, text in rows]
                yield table(("Option", "Default", "Meaning"), cells)


def keys() -> Iterator[str]:
    yield "# Keys of protocol and system files"
    yield f"{GENERATED} [Protocols](protocols.md) and [Systems](systems.md) explain the files."
    for title, section in SECTIONS.items():
        yield f"## {title}"
        if section.__doc__:
            yield section.__doc__
        yield table(("Key", "Meaning"), [(f"`{key}`", cell(text)) for key, text in section.help_lines().items()])
    yield "## Named costs"
    yield table(("Name", "Values"), [(f"`{name}`", f"`{settings(values)}`") for name, values in PRESETS.items()])


def pages() -> dict[Path, str]:
    return {FOLDER / f"{page.__name__}.md": "\n\n".join(page()) + "\n" for page in (commands, components, keys)}


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
