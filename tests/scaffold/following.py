"""A script that follows one page of the manual, in this folder. tests/test_docs.py gives the rules."""

import os
import re
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path
from types import ModuleType

BLOCK = re.compile(r'^( *)```(?P<language>\w*)(?: +title="(?P<title>[^"]+)")?[^\n]*\n(?P<code>.*?)^\1```$', re.M | re.S)


def run_page(page):
    text = page.read_text(encoding="utf-8")
    notebook = sys.modules["__main__"] = ModuleType("__main__")
    for block in BLOCK.finditer(text):
        code, line = textwrap.dedent(block["code"]), text.count("\n", 0, block.start("code"))
        print(f"--- {page.name}, line {line}", flush=True)
        if block["title"]:
            Path(block["title"]).parent.mkdir(parents=True, exist_ok=True)
            Path(block["title"]).write_text(code, encoding="utf-8")
        elif block["language"] == "python":
            exec(compile("\n" * line + code, page, "exec"), vars(notebook))
        elif block["language"] == "sh":
            run_shell(code)


def run_shell(code):
    with tempfile.NamedTemporaryFile("r") as variables:
        subprocess.run(["bash", "-euo", "pipefail", "-c", f'{code}\nenv -0 > "$0"', variables.name], check=True)
        os.environ.update(item.split("=", 1) for item in variables.read().split("\0") if item)
    os.chdir(os.environ["PWD"])


if __name__ == "__main__":
    sys.path[0] = ""  # as in a notebook
    run_page(Path(sys.argv[1]))
