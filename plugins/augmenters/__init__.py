"""Altered copies of background recordings."""

from evalkit.components import Augmenter, hookimpl

from .channel import Channel


@hookimpl
def register_augmenters() -> list[type[Augmenter]]:
    return [Channel]
