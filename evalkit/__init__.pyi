from .analysis import Results as Results, evaluate_scores as evaluate_scores
from .analysis.case import Case as Case
from .audio import Audio as Audio
from .components import Batch as Batch, Dataset as Dataset
from .diagnosis import diagnose as diagnose
from .direct import component as component, read_audio as read_audio, register as register, train as train
from .errors import InputError as InputError, PluginError as PluginError
from .forensic.casework import case as case
from .report import read_run as read_run
from .running import run as run
from .saved.exporting import export as export
from .saved.verifier import Speaker as Speaker, Verifier as Verifier
from .stressing import robustness as robustness
from .version import __version__ as __version__
