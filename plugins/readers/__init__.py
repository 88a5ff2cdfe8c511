"""Corpus readers: the layouts and lists that users have."""

from evalkit.components import Reader, hookimpl

from .kaldi import Kaldi
from .librispeech import LibriSpeech
from .nist import Nist
from .plain import Alize, Folder, RecordingTable, VoxCeleb


@hookimpl
def register_readers() -> list[type[Reader]]:
    return [RecordingTable, Folder, Kaldi, VoxCeleb, Nist, LibriSpeech, Alize]
