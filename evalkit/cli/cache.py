"""evalkit cache."""

from typing import Annotated

import typer

from evalkit.cli.app import command
from evalkit.cli.arguments import CacheFolder


@command
def cache(
    prune: Annotated[bool, typer.Option("--prune", help="Remove entries, but none that a run is using.")] = False,
    keep: Annotated[str | None, typer.Option(metavar="SIZE", help="Prune only down to this, such as 20GB.")] = None,
    cache: CacheFolder = None,
) -> None:
    """Show the size and the limit of the cache, or prune it, least recently used entries first."""
    from collections import Counter

    from rich.filesize import decimal

    from evalkit.cli.printing import print_table
    from evalkit.engine.cache import LIMIT_VARIABLE, Cache, parse_size

    store = Cache(cache)
    if prune or keep:
        print(f"Freed {decimal(store.prune(parse_size(keep or '0', '--keep ')))}.")
    files, sizes = Counter[str](), Counter[str]()
    for file in store.files():
        for kind in (file.kind, "total"):
            files[kind] += 1
            sizes[kind] += file.size
    print(f"{store.folder}{'' if files else ' is empty.'}")
    if files:
        kinds = sorted(files, key=lambda kind: (kind == "total", -sizes[kind]))
        print_table(("Step", "Files", "Size"), [(kind, f"{files[kind]:,}", decimal(sizes[kind])) for kind in kinds])
    if (limit := store.limit(sizes["total"])) < float("inf"):
        print(f"Each run prunes it to {decimal(int(limit))}, but spares what it used. {LIMIT_VARIABLE} changes that.")
