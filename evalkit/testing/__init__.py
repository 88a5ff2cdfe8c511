"""For plugin authors' tests: `check` holds any component to its contract, on the dummy data that is here too."""

from evalkit.testing.conformance import ConformanceError, check
from evalkit.testing.dummy import DummySpeech, dummy_audio, dummy_scores

__all__ = ["ConformanceError", "DummySpeech", "check", "dummy_audio", "dummy_scores"]
