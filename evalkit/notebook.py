"""Results display themselves in a notebook, but know no report. The package's root joins the two here."""

from collections.abc import Callable
from typing import Any

RENDERERS: dict[str, Callable[[Any], str]] = {}
