"""From users' lists to tables: corpus readers."""

from typing import ClassVar

from evalkit.components.base import Component


class Reader(Component):
    kind: ClassVar[str] = "reader"
