"""Write a Resemblyzer embedding of each recording that a protocol uses, for the stored-vectors backend.

For another encoder, change the body of `embed`.
"""

import argparse
import sys
from pathlib import Path

import numpy as np
from resemblyzer import VoiceEncoder, preprocess_wav
from rich.progress import track

from evalkit.audio import Audio, decode, resample
from evalkit.cli.check import corpus_folders
from evalkit.errors import InputError
from evalkit.protocol import load_protocol


def embed(encoder: VoiceEncoder, audio: Audio, protocol_rate: int) -> np.ndarray | None:
    """None for a recording with no speech."""
    if not audio.samples.any():
        return None
    samples = resample(audio.samples, audio.sample_rate, protocol_rate)  # the band that the other systems hear
    speech = preprocess_wav(samples, protocol_rate)
    return encoder.embed_utterance(speech) if len(speech) else None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("protocol", help="a built-in name or a file")
    parser.add_argument("out", type=Path, help="the .npz file to write")
    parser.add_argument("--data", action="append", default=[], metavar="CORPUS=DIR")
    arguments = parser.parse_args()
    if arguments.out.exists() or not arguments.out.parent.is_dir():
        raise InputError(f"{arguments.out}: give a new file in a folder that exists.")

    protocol = load_protocol(arguments.protocol, data=corpus_folders(arguments.data))
    rows = np.unique(np.concatenate([*protocol.sets.values(), *(each.rows for each in protocol.conditions.values())]))
    recordings = zip(protocol.recordings["id"].gather(rows), protocol.sources(rows), strict=True)
    names, sources = zip(*sorted(recordings, key=lambda pair: pair[1].path), strict=True)  # each file is decoded once

    encoder, vectors = VoiceEncoder(verbose=False), {}
    for name, audio in track(zip(names, decode(sources), strict=True), "Embedding", len(names)):
        if (vector := embed(encoder, audio, protocol.sample_rate)) is None:
            print(f"warning: {name} has no speech, and gets no vector", file=sys.stderr)
        else:
            vectors[name] = vector
    with arguments.out.open("xb") as file:
        np.savez(file, ids=np.array(list(vectors), str), vectors=np.stack(list(vectors.values())))


if __name__ == "__main__":
    try:
        main()
    except InputError as error:
        sys.exit(f"error: {error}")
