"""`evalkit new-plugin`: an installable package around a working example of one kind of component."""

from evalkit.scaffold.package import KINDS, Plugin

__all__ = ["KINDS", "Plugin"]
