"""librosa, on two processes. It has no RASTA or VAD, so SciPy and NumPy add those."""

from collections.abc import Callable

import librosa
import numpy as np
import soundfile
from scipy.signal import lfilter, lfilter_zi

from . import harness
from .harness import CEPSTRA, CHECKED, FFT, FILTERS, FRAME, HOP, RATE, Answers, Array, Data

BANK = librosa.filters.mel(sr=RATE, n_fft=FFT, n_mels=FILTERS, htk=True, norm=None)
WINDOW = np.pad(np.hamming(FRAME), (0, FFT - FRAME)).astype(np.float32)


def _cepstra(samples: Array) -> Array:
    spectra = librosa.stft(np.pad(samples, (0, FFT - FRAME)), n_fft=FFT, hop_length=HOP, window=WINDOW, center=False)
    return librosa.feature.mfcc(S=np.log(np.maximum(BANK @ np.abs(spectra), 1e-7)), n_mfcc=CEPSTRA + 1)[1:].T


def _features(samples: Array) -> Array:
    cepstra = _cepstra(samples).T
    rows = [lfilter(*harness.RASTA, cepstra, zi=cepstra[:, :1] * lfilter_zi(*harness.RASTA))[0].astype(np.float32)]
    for _ in range(2):
        rows.append(librosa.feature.delta(rows[-1], width=5, mode="nearest"))
    frames = librosa.util.frame(samples, frame_length=FRAME, hop_length=HOP, axis=0)
    spread = np.einsum("ij,ij->i", frames, frames) - np.einsum("ij->i", frames) ** 2 / FRAME
    return harness.standardised(np.vstack(rows).T[spread > spread.max() * 10 ** (-harness.VAD_RANGE_DB / 10)])


def _from_files(data: Data, extract: Callable[[Array], Array], name: str) -> Answers:
    files = data.files

    def work(number: int) -> Array:
        return extract(soundfile.read(files[number], dtype="float32")[0])

    work(0)  # loads and compiles what librosa defers
    found = harness.timed_each(work, len(files), keep=CHECKED)
    return found.answers({name: np.concatenate(found.output)})


def mfcc(data: Data) -> Answers:
    return _from_files(data, _cepstra, "cepstra")


def frontend(data: Data) -> Answers:
    return _from_files(data, _features, "features")


if __name__ == "__main__":
    harness.main([mfcc, frontend], lambda data: harness.versions("librosa", "numpy"))
