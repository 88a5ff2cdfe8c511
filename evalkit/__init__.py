"""Speaker-verification evaluation: plug in a backend, run a protocol, compare systems.

The names in __init__.pyi are imported on first use, so that the command line starts quickly.
"""

from importlib import import_module

import lazy_loader

from evalkit import notebook

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
notebook.RENDERERS["html"] = lambda results: import_module("evalkit.report").results_html(results)
