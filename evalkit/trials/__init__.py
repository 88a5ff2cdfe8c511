"""The one table of trials, which protocols, score files, arrays and run folders all become."""

from evalkit.trials.columns import exploded, read_enrollments, read_key
from evalkit.trials.joining import nist_ids
from evalkit.trials.table import NONTARGET, SECONDS, SPOOF, TARGET, UNLABELLED, Side, Trials
from evalkit.trials.units import find_units

__all__ = [
    "NONTARGET",
    "SECONDS",
    "SPOOF",
    "TARGET",
    "UNLABELLED",
    "Side",
    "Trials",
    "exploded",
    "find_units",
    "nist_ids",
    "read_enrollments",
    "read_key",
]
