"""Generated sounds for trying out cancellers: a voice, a room and mains hum. Lengths are in seconds."""

import numpy as np

from streams.checks import Floats


def voice(seconds: float, rate: int = 16000, seed: int = 0) -> Floats:
    """Babble of unit power: gliding vowels, hisses and pauses, over a faint noise floor."""
    from scipy.signal import lfilter

    rng, count = np.random.default_rng(seed), round(seconds * rate)
    usual_pitch, length = rng.uniform(100, 220), 0
    parts: list[Floats] = []
    while length < count:
        size = int(rng.uniform(0.08, 0.3) * rate)
        kind = rng.choice(["vowel", "hiss", "pause"], p=[0.6, 0.15, 0.25]) if parts else "vowel"
        sound = rng.standard_normal(size)
        if kind == "vowel":
            pitch = usual_pitch * np.geomspace(rng.uniform(0.75, 1.3), rng.uniform(0.75, 1.3), size)
            pulses = np.diff(np.floor(np.cumsum(pitch) / rate), prepend=0)
            sound = pulses - pulses.mean() + 0.01 * sound
            for formant in rng.uniform([300, 900, 2200], [800, 2000, 3300]):
                pole = np.exp(2 * np.pi * (1j * formant - 60) / rate)
                sound = lfilter([1], np.poly([pole, pole.conjugate()]).real, sound)
        loudness = {"vowel": 1, "hiss": 0.2, "pause": 0}[kind] * rng.uniform(0.4, 1.4)
        parts.append(loudness * sound / sound.std() * np.hanning(size) ** 0.5)
        length += size
    babble = np.concatenate(parts)[:count]
    return babble / babble.std() + 1e-3 * rng.standard_normal(count)


def room(rate: int = 16000, delay: float = 0.01, reverberation: float = 0.2, seed: int = 0) -> Floats:
    """An impulse response of unit energy: the direct sound, and a tail that falls 60 dB in `reverberation`."""
    time = np.arange(round(reverberation * rate)) / rate
    response = np.random.default_rng(seed).standard_normal(time.size) * 1e-3 ** (time / reverberation)
    response[0] = np.linalg.norm(response)
    return np.concatenate([np.zeros(round(delay * rate)), response / np.linalg.norm(response)])


def hum(
    seconds: float, rate: int = 16000, mains: float = 50, wander: float = 0.2, harmonics: int = 12, seed: int = 0
) -> Floats:
    """Hum of unit power, whose frequency swings by `wander` Hz every seven seconds. Harmonic n has size 1/n."""
    rng, time = np.random.default_rng(seed), np.arange(round(seconds * rate)) / rate
    phase = 2 * np.pi * np.cumsum(mains + wander * np.sin(2 * np.pi * time / 7)) / rate
    orders = range(1, min(harmonics, int(rate / 2 / (mains + wander))) + 1)
    sound = np.sum([np.sin(order * phase + rng.uniform(0, 2 * np.pi)) / order for order in orders], axis=0)
    return sound / sound.std()
