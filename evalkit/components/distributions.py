"""The versions of installed libraries."""

import importlib.metadata
import importlib.util
from collections.abc import Iterable, Sequence
from contextlib import suppress

DISTRIBUTION = "evalkit-speaker"


def installed_versions(distributions: Iterable[str]) -> dict[str, str]:
    found = {}
    for name in distributions:
        with suppress(importlib.metadata.PackageNotFoundError):
            found[name] = importlib.metadata.version(name)
    return found


def with_requirements(distributions: Sequence[str]) -> dict[str, str]:
    """Versions. Extras are not followed, and neither is evalkit, since much that it requires changes no number."""
    if not distributions:
        return {}
    from packaging.requirements import Requirement
    from packaging.utils import canonicalize_name

    names = [str(canonicalize_name(name)) for name in distributions]
    for name in names:  # grows as it goes
        with suppress(importlib.metadata.PackageNotFoundError, ValueError):
            for needed in map(Requirement, importlib.metadata.requires(name) or []):
                applies = needed.marker is None or needed.marker.evaluate({"extra": ""})
                if applies and canonicalize_name(needed.name) not in (*names, DISTRIBUTION):
                    names.append(canonicalize_name(needed.name))
    return installed_versions(sorted(names))
