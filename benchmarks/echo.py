"""Echo removed, and time taken, beside Speex (libspeexdsp, through ctypes); then hum removed, beside fixed notches.

    python benchmarks/echo.py [FOLDER]

FOLDER holds pairs NAME-far.wav and NAME-mic.wav, and may hold speech.wav and room-ir.wav at 16 kHz. Without it,
all the sounds are generated.
"""

import ctypes
import ctypes.util
import sys
from pathlib import Path

import numpy as np
import soundfile
from scipy.signal import iirnotch, lfilter, oaconvolve, resample, resample_poly
from timing import side_by_side

from adaptive import EchoCanceller, HumCanceller
from streams import sounds

RATE = 16000
SET_SAMPLING_RATE = 24


class Speex:
    """At 16 kHz, 4096 taps and frames of 128; at other rates, the same times."""

    def __init__(self, far, mic, rate):
        name = ctypes.util.find_library("speexdsp") or sys.exit("Install libspeexdsp (Debian: libspeexdsp1).")
        self.library, self.rate, self.frame = ctypes.CDLL(name), rate, rate // 125
        self.library.speex_echo_state_init.restype = ctypes.c_void_p
        self.library.speex_echo_cancellation.argtypes = [ctypes.c_void_p] * 4
        self.far, self.mic = (np.round(32768 * x).clip(-32768, 32767).astype(np.int16) for x in (far, mic))

    def __call__(self):
        state = ctypes.c_void_p(self.library.speex_echo_state_init(self.frame, 32 * self.frame))
        self.library.speex_echo_ctl(state, SET_SAMPLING_RATE, ctypes.byref(ctypes.c_int(self.rate)))
        out = np.zeros_like(self.mic)
        mic, far, to = (x.ctypes.data for x in (self.mic, self.far, out))
        for at in range(0, 2 * (len(out) - self.frame + 1), 2 * self.frame):
            self.library.speex_echo_cancellation(state, mic + at, far + at, to + at)
        self.library.speex_echo_state_destroy(state)
        return out / 32768


def decibels(signal, rest):
    return 10 * np.log10(np.sum(signal**2) / np.sum(rest**2))


def row(name, *figures):
    print(f"{name:44}", *(f"{figure:>12{'' if isinstance(figure, str) else '.1f'}}" for figure in figures))


def recordings(folder):
    row("Microphone over output, whole clip, dB", "Speex", "ours", "no derumble")
    for path in sorted(folder.glob("*-far.wav")):
        name = path.name.removesuffix("-far.wav")
        (far, rate), (mic, _) = soundfile.read(path), soundfile.read(folder / f"{name}-mic.wav")
        ours = (EchoCanceller(rate, derumble=derumble).process(far, mic) for derumble in (True, False))
        row(name, *(decibels(mic, out) for out in (Speex(far, mic, rate)(), *ours)))


def planted(speech, response):
    """With the echo known, what is left of it can be measured under a near voice."""
    count, level = len(speech), 0.03
    half, silence = slice(count // 2, -256), np.zeros(count)
    echo, moved = (oaconvolve(speech, h)[:count] for h in (response, sounds.room(seed=1)))
    echo, moved, near = (level * x / x.std() for x in (echo, moved, np.roll(speech, count // 3)))
    late = np.arange(count) >= count // 2
    cases = {
        "far end alone": (echo, silence),
        "a near voice as loud, throughout": (echo, near),
        "the same voice, backwards": (echo, near[::-1]),
        "a near voice in the second half": (echo, near * late),
        "a new room after a third": (np.where(np.arange(count) < count // 3, echo, moved), silence),
        "half a second of delay": (np.r_[np.zeros(RATE // 2), echo][:count], silence),
        "clocks 100 ppm apart": (resample(echo, round(count * 1.0001))[:count], silence),
    }
    row("True echo removed, second half, dB", "Speex", "ours")
    for name, (heard, voice) in cases.items():
        voice = voice + level / 200 * np.random.default_rng(0).standard_normal(count)
        # Speex high-passes the microphone, which is no fault: its near voice is taken after that filter.
        speex = Speex(speech, heard + voice, RATE)() - Speex(silence, voice, RATE)()
        ours = EchoCanceller(RATE).process(speech, heard + voice) - voice
        row(name, decibels(heard[half], speex[half]), decibels(heard[half], ours[half]))


def hums(speech):
    row("Speech over all else, under hum as loud, dB", "notches", "after 1 s", "rehearsed")
    for rate, wander, harmonics in [(16000, 0.05, 12), (16000, 0.2, 12), (16000, 0.5, 12), (48000, 0.2, 60)]:
        wanted = resample_poly(speech, rate, RATE)
        noisy = notched = wanted + wanted.std() * sounds.hum(len(wanted) / rate, rate, 50, wander, harmonics)
        for order in range(1, harmonics + 1):
            notched = lfilter(*iirnotch(50 * order, 30, rate), notched)
        rehearsed = HumCanceller(rate)
        rehearsed.rehearse(noisy[: 9 * rate])
        streamed = (
            decibels(wanted[rate:], (out - wanted)[rate:]) for out in (notched, HumCanceller(rate).process(noisy))
        )
        name = f"{rate} Hz, {harmonics} harmonics, wander of {wander} Hz"
        row(name, *streamed, decibels(wanted, rehearsed.process(noisy) - wanted))
    row("no hum", "", decibels(speech[RATE:], (HumCanceller(RATE).process(speech) - speech)[RATE:]))


def speed():
    row("Time, ns a sample", "Speex", "ours", "times as fast", "hum")
    for rate in (16000, 48000):
        far = 0.05 * sounds.voice(8, rate)
        mic = oaconvolve(far, sounds.room(rate))[: len(far)] + 0.01 * sounds.voice(8, rate, seed=1)
        jobs = (
            Speex(far, mic, rate),
            lambda rate=rate, far=far, mic=mic: EchoCanceller(rate).process(far, mic),
            lambda rate=rate, mic=mic: HumCanceller(rate).process(mic),
        )
        speex, ours, hum = side_by_side(*((job, len(far)) for job in jobs))
        row(f"{rate} Hz", speex, ours, speex / ours, hum)


def main(folder=None):
    speech, response = 0.05 * sounds.voice(12), sounds.room()
    if folder:
        recordings(Path(folder))
        if Path(folder, "speech.wav").exists():
            speech, response = (soundfile.read(Path(folder, name))[0] for name in ("speech.wav", "room-ir.wav"))
    planted(speech, response)
    hums(speech)
    speed()


if __name__ == "__main__":
    main(*sys.argv[1:])
