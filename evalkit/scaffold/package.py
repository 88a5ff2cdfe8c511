"""Checks a new plugin's names, and fills the templates. KIND.py.jinja is each kind's example; the rest are shared."""

import builtins
import importlib.metadata
import importlib.util
import re
from dataclasses import dataclass
from pathlib import Path

import jinja2

from evalkit.components.hooks import COMPONENT_HOOKS
from evalkit.components.registry import installed
from evalkit.errors import InputError, suggest
from evalkit.new_files import write_new

KINDS = {base.kind: hook for hook, base in COMPONENT_HOOKS.items()}
"""Each kind's hook."""
LONGEST_NAME = 32

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("evalkit.scaffold", "."),
    undefined=jinja2.StrictUndefined,
    keep_trailing_newline=True,
    trim_blocks=True,
)


@dataclass(frozen=True)
class Plugin:
    name: str
    kind: str

    def write(self, folder: Path) -> list[str]:
        """Write the package, and return its files' names. No existing file is replaced."""
        self._check()
        source = f"src/{self.module}"
        templates = {
            f"{source}/{self.kind}.py": self._example,
            **({f"{source}/{self.name}.toml": f"{self.ships}.toml"} if self.ships else {}),
            f"{source}/__init__.py": "hooks.py",
            f"tests/test_{self.module}.py": "test.py",
            "pyproject.toml": "pyproject.toml",
            "README.md": "README.md",
        }
        hook = KINDS[self.kind]
        values = {"plugin": self, "name": self.name, "kind": self.kind, "hook": hook, "base": self._base}
        texts = {path: _TEMPLATES.get_template(f"{name}.jinja").render(values) for path, name in templates.items()}
        write_new(folder, {path: text.encode() for path, text in texts.items()})
        return list(texts)

    @property
    def module(self) -> str:
        """The prefix keeps a name such as "json", "class" or "2cov" from shadowing a module or breaking an import."""
        return "_".join(["evalkit", *self._words]).lower()

    @property
    def distribution(self) -> str:
        return self.module.replace("_", "-")

    @property
    def class_name(self) -> str:
        name = "".join(word[0].upper() + word[1:] for word in self._words)
        example = Path(__file__).with_name(f"{self._example}.jinja").read_text(encoding="utf-8")
        taken = {"Path", self._base, *vars(builtins), *re.findall(r"\w+", " ".join(re.findall(r"import .*", example)))}
        return name if name.isidentifier() and len(name) > 1 and name not in taken else f"My{name}"

    @property
    def ships(self) -> str | None:
        """The kind of file that puts the component to use."""
        return {"reader": "protocol", "metric": None}.get(self.kind, "system")

    @property
    def command(self) -> str:
        """Shows the installed plugin at work on the demo corpus."""
        if self.ships == "protocol":
            return f"evalkit run {self.name} --data voices=evalkit-demo -s gmm-ubm"
        shown = f"-s {self.name}" if self.ships else f"--metric eer --metric {self.name}"
        return f"evalkit run evalkit-demo/protocol.toml -s gmm-ubm {shown}"

    @property
    def _base(self) -> str:
        return COMPONENT_HOOKS[KINDS[self.kind]].__name__

    @property
    def _example(self) -> str:
        return "audio.py" if self.kind == "augment" else f"{self.kind}.py"

    @property
    def _words(self) -> list[str]:
        return re.findall(r"[A-Za-z0-9]+", self.name)

    def _check(self) -> None:
        if self.kind not in KINDS:
            raise InputError(f"there is no kind of component called {self.kind!r}. {suggest(self.kind, KINDS)}")
        well_formed = re.fullmatch(r"[A-Za-z0-9]+([-_][A-Za-z0-9]+)*", self.name) and re.search("[A-Za-z]", self.name)
        if not well_formed or len(self.name) > LONGEST_NAME:
            raise InputError(
                f"{self.name!r} cannot name a plugin. Use ASCII letters, with digits, and single hyphens or "
                f"underscores between words, as in my-backend; at most {LONGEST_NAME} characters."
            )
        if self.name.lower() in ("none", "true", "false", "inf", "nan"):
            raise InputError(f"'{self.name}' is a value in system files and in --set. Choose another name.")
        for entry in installed().entries.values():
            if entry.kind in (self.kind, self.ships) and entry.name.lower() == self.name.lower():
                raise InputError(f"the {entry.kind} name '{entry.name}' is in use by {entry.origin}. Choose another.")
        if importlib.util.find_spec(self.module) or any(importlib.metadata.distributions(name=self.distribution)):
            raise InputError(
                f"the package would be {self.distribution}, with the module {self.module}, and would replace or "
                "shadow one that is installed. Choose another name."
            )
