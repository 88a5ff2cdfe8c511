"""Runs the ```sh and ```python blocks of each page in order, in an empty folder.

Python blocks share their names, as in a notebook, and the folder and exported variables last from block to block.
A block with a title, as in ```toml title="mine.toml", is written to that file instead. Other blocks are not run.
"""

import re
import subprocess
from pathlib import Path

import pytest

from tests.scaffold.environment import throwaway_environment

ROOT = Path(__file__).resolve().parents[1]


def follow(page, folder):
    variables, work = throwaway_environment(folder / "venv"), folder / "work"
    work.mkdir()
    return subprocess.run(
        ["python", ROOT / "tests/scaffold/following.py", page],
        cwd=work,
        env=variables,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def has_code(page):
    return bool(re.search(r"```(sh|python)\b", page.read_text(encoding="utf-8")))


@pytest.mark.parametrize("page", sorted(filter(has_code, (ROOT / "docs").rglob("*.md"))), ids=lambda page: page.name)
def test_a_page_can_be_followed(page, tmp_path):
    done = follow(page, tmp_path)
    assert done.returncode == 0, done.stdout


SOUND_PAGE = """
```sh
mkdir inner; cd inner; export WORD=kept
```
```console
false
```
```text title="a/b.txt"
written
```
```python
import os
found = os.environ["WORD"], open("../inner/a/b.txt").read().strip()
```
1. In a list:
   ```python
   print(*found)
   ```
"""


def test_blocks_build_on_each_other(tmp_path):
    (tmp_path / "page.md").write_text(SOUND_PAGE)
    assert follow(tmp_path / "page.md", tmp_path).stdout.endswith("kept written\n")


@pytest.mark.parametrize("block", ["```sh\nfalse | cat\ntrue\n```\n", "```python\n1 / 0\n```\n"])
def test_a_failing_block_fails_its_page(block, tmp_path):
    (tmp_path / "page.md").write_text(block)
    assert follow(tmp_path / "page.md", tmp_path).returncode != 0
