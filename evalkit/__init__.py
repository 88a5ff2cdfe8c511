"""Speaker-verification evaluation: plug in a backend, run a protocol, compare systems.

Names are imported on first use, so that the command line starts quickly.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from evalkit import notebook
from evalkit.version import __version__ as __version__

if TYPE_CHECKING:
    from evalkit.analysis import Results as Results
    from evalkit.analysis import evaluate_scores as evaluate_scores
    from evalkit.audio import Audio as Audio
    from evalkit.components import Batch as Batch
    from evalkit.components import Dataset as Dataset
    from evalkit.direct import component as component
    from evalkit.direct import read_audio as read_audio
    from evalkit.direct import register as register
    from evalkit.direct import train as train
    from evalkit.errors import InputError as InputError
    from evalkit.errors import PluginError as PluginError
    from evalkit.report import read_run as read_run
    from evalkit.running import run as run
    from evalkit.saved.exporting import export as export
    from evalkit.saved.verifier import Speaker as Speaker
    from evalkit.saved.verifier import Verifier as Verifier

notebook.RENDERERS["html"] = lambda results: import_module("evalkit.report").results_html(results)

_MODULES = {
    "analysis": ("Results", "evaluate_scores"),
    "audio": ("Audio",),
    "components": ("Batch", "Dataset"),
    "direct": ("component", "read_audio", "register", "train"),
    "errors": ("InputError", "PluginError"),
    "report": ("read_run",),
    "running": ("run",),
    "saved.exporting": ("export",),
    "saved.verifier": ("Speaker", "Verifier"),
}
__all__ = sorted(name for names in _MODULES.values() for name in names)


def __getattr__(name: str) -> Any:
    for module, names in _MODULES.items():
        if name in names:
            return getattr(import_module(f"evalkit.{module}"), name)
    raise AttributeError(f"module 'evalkit' has no attribute '{name}'")


def __dir__() -> list[str]:
    return __all__
