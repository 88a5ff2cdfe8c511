"""Where the relative paths of a toolkit's lists start."""

import os
from pathlib import Path

from evalkit.tables import Table


def from_recipe(table: Table, folder: Path) -> Table:
    """They start where its recipe ran: here, or else at or above the list's folder."""
    paths = table.cells["path"]
    relative = ~paths.str.contains(r"^([/\\]|[A-Za-z]:)|\|$")
    files = paths.filter(relative).head(20).str.replace(r":\d+(\[.*\])?$", "")
    starts = (Path.cwd(), folder, *folder.parents)
    start = next((each for each in starts if any(os.path.lexists(each / file) for file in files)), None)
    return table if start is None else table.with_columns(path=(f"{start}{os.sep}" + paths).zip_with(relative, paths))
