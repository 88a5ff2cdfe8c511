"""Synthetic sounds that are not speech, at 8 kHz."""

import numpy as np
from scipy import signal

RATE = 8000


def not_speech(rng, seconds=8):
    """One of each kind, with random levels, pitches and tempos."""
    count = int(seconds * RATE)
    time = np.arange(count) / RATE

    def noise():
        return rng.normal(size=count)

    def tone(hertz, harmonics=1, slope=1):
        phase = 2 * np.pi * np.cumsum(np.broadcast_to(hertz, count)) / RATE
        return sum(np.sin(h * phase) / h**slope * (h * hertz < RATE / 2) for h in range(1, harmonics + 1))

    def held(values, length):
        return np.repeat(values, length)[:count]

    def melody(length, lowest=110):
        return held(lowest * 2 ** (rng.integers(0, 20, count // length + 1) / 12), length)

    def struck(length, decay):
        return np.exp(-(np.arange(count) % length) / (decay * length))

    def band(samples, low):
        return signal.lfilter(*signal.butter(2, [low, min(2.5 * low, 3900)], "band", fs=RATE), samples)

    beat = int(rng.integers(1200, 4000))
    syllables = np.sin(2 * np.pi * rng.uniform(1, 3) * time) ** 2
    vibrato = 1 + 0.015 * np.sin(2 * np.pi * 5.5 * time)
    drums = band(noise(), 1500) * struck(beat // 2, 0.1) + 3 * tone(70) * struck(2 * beat, 0.08)
    chords = sum(tone(melody(2 * beat), 6) for _ in range(3))
    low, high = (held(rng.choice(keys, 999), beat) for keys in ([697, 770, 852, 941], [1209, 1336, 1477]))
    sounds = {
        "click": np.eye(1, count, count // 2)[0],
        "clicks": rng.random(count) < rng.uniform(5, 60) / RATE,
        "knocks": band(noise(), rng.uniform(100, 900)) * struck(beat, 0.15),
        "white noise": noise(),
        "rumble": signal.lfilter([1], [1, -0.98], noise()),
        "pulsing noise": band(noise(), rng.uniform(200, 1200)) * syllables,
        "changing noise": sum(band(noise(), low) * held(rng.random(999) ** 3, beat) for low in (200, 600, 1500)),
        "hum": tone(rng.choice([50, 60]), 9) + 0.02 * noise(),
        "tone": tone(rng.uniform(100, 3000)),
        "dial tone": tone(350) + tone(440),
        "keys": (tone(low) + tone(high)) * (struck(beat, 1) > 0.6),
        "pulsing buzz": tone(rng.uniform(90, 250), 30) * syllables,
        "sweep": tone(np.geomspace(100, 3500, count)),
        "siren": tone(700 + 400 * syllables, 3) * (0.2 + syllables),
        "organ": tone(melody(beat, 220), 4),
        "piano": tone(melody(beat), 12) * struck(beat, 0.3),
        "violin": tone(melody(beat, 196) * vibrato, 14) * np.sin(np.pi * (np.arange(count) % beat) / beat),
        "chords": chords * struck(2 * beat, 0.4),
        "drums": drums,
        "band": chords + 3 * drums + 2 * tone(melody(beat, 220) * vibrato, 8) * struck(beat, 0.5),
    }
    floor = 10 ** rng.uniform(-4, -2.7)
    scaled = {name: rng.uniform(0.2, 0.9) * sound / np.abs(sound).max() for name, sound in sounds.items()}
    return {name: (sound + floor * noise()).astype(np.float32) for name, sound in scaled.items()}
