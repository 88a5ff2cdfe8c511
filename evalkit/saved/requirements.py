"""What an exported system needs from outside its file, and the check that all of it is as it was."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from evalkit.components import Component
from evalkit.components.distributions import DISTRIBUTION, with_requirements
from evalkit.components.registry import installed
from evalkit.engine.keys import code_of, dependencies, fingerprint_of, named_files, named_paths
from evalkit.engine.store import CachedStore
from evalkit.errors import InputError
from evalkit.hashing import hash_files


def record(components: Sequence[Component], store: CachedStore) -> dict[str, Any]:
    """What the cache's keys cover, but for evalkit and its libraries: built-in components keep their meaning."""
    needed: dict[str, Any] = {"files": {}, "code": {}, "dependencies": {}, "fingerprints": {}}
    for component in components:
        code = code_of(component)
        needed["files"] |= named_files(component, store.contents)
        if fingerprint := fingerprint_of(component):
            needed["fingerprints"][_name(component)] = fingerprint
        if not code.packages:
            continue
        own_files = {*code.files, *code.data_files().values()}  # known by name, so that the plugin can move
        for path, content in store.keys.opened_files(component).items():
            if Path(path) not in own_files and Path(path).is_file():
                needed["files"][path] = content
        hashes, versions = dependencies(component, store.contents)
        for library in with_requirements([DISTRIBUTION]):
            versions.pop(library, None)
        needed["code"][_name(component)] = " ".join(code.packages.values()) if code.known else None
        needed["dependencies"][_name(component)] = hashes | versions
    return needed


def check(needed: Mapping[str, Any], components: Sequence[Component], where: str) -> None:
    files = needed["files"]
    for (path, content), found in zip(files.items(), hash_files(list(files)), strict=True):
        if found != content:
            raise InputError(f"{where}: it was exported with {path}, which is now missing or different.")
    for component in components:
        script = component.script()
        if script is not None and script.resolve() not in installed().plugin_files:
            raise InputError(
                f"{where}: it needs the code in {script}, and an export runs none unasked. "
                "Pass that file with --plugin, or in Python give the Verifier its `model`."
            )
        name = _name(component)
        code = code_of(component)
        if needed.get("fingerprints", {}).get(name, "") != fingerprint_of(component):
            raise InputError(f"{where}: the weights of the {name} have changed since the export. Export it again.")
        if "dependencies" not in needed and component.kind == "fuser":  # format 1 has nothing on it
            continue
        if added := set(named_paths(component)) - files.keys():
            raise InputError(f"{where}: it was exported without {min(added)}, which the {name} now reads.")
        if not code.packages:
            continue
        exported = needed["code"].get(name)
        differs = exported and not set(code.packages.values()) <= set(exported.split())
        if differs or (exported is not None) != code.known:
            raise InputError(f"{where}: the code of the {name} has changed since the export. Export it again.")
        hashes, versions = dependencies(component, hash_files)
        for what, then in needed.get("dependencies", {}).get(name, {}).items():
            if (hashes | versions).get(what) != then:
                raise InputError(f"{where}: for the {name}, {what} has changed since the export. Export it again.")


def _name(component: Component) -> str:
    return f"{component.kind} '{component.name}'"
