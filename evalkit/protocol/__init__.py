"""Protocols: which data and trials."""

from evalkit.protocol.checks import require_sound
from evalkit.protocol.load import load_protocol
from evalkit.protocol.model import Condition, Protocol

__all__ = ["Condition", "Protocol", "load_protocol", "require_sound"]
