"""Why a system errs: its worst trials, the speakers behind them, and labels that may be wrong."""

from evalkit.diagnosis.findings import Diagnosis, diagnose

__all__ = ["Diagnosis", "diagnose"]
