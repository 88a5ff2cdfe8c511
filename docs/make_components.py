"""Writes docs/components.md from the built-in components' own options and docstrings."""

from pathlib import Path

from evalkit.cli.installed import option_rows, summary
from evalkit.components.hooks import COMPONENT_HOOKS
from evalkit.components.registry import DISTRIBUTION, installed

PAGE = Path(__file__).with_name("components.md")


def page() -> str:
    lines = [
        "# Components",
        "",
        "Generated from the code by `docs/make_components.py`. `evalkit show NAME` prints the same.",
    ]
    built_in = [entry for entry in installed().entries.values() if entry.origin.startswith(DISTRIBUTION)]
    for base in COMPONENT_HOOKS.values():
        lines += ["", f"## {base.kind}"]
        for entry in (entry for entry in built_in if entry.kind == base.kind):
            lines += ["", f"### `{entry.name}`", "", summary(entry)]
            if roles := getattr(entry.item, "roles", ()):
                lines += ["", f"Trains on the role{'s' * (len(roles) > 1)} {', '.join(f'`{role}`' for role in roles)}."]
            if rows := option_rows(entry):
                lines += ["", "| Option | Default | Meaning |", "|---|---|---|"]
                lines += [f"| `{name}` | `{default}` | {text.replace('|', '&#124;')} |" for name, default, text in rows]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
