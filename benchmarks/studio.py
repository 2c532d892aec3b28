"""A virtual sound card, for the live benchmark and tests: a private JACK server, and one client on it.

PortAudio shows the client as the device "studio". It plays a signal in a loop, and records what comes back.
Needs Debian's jackd2 and `pip install JACK-Client`.
"""

import os
import subprocess
import time
import uuid
from contextlib import closing, contextmanager

import jack
import numpy as np


@contextmanager
def server(rate, block, patient=False):
    """Run jackd on its dummy driver, and give its name. A `patient` one waits for late clients, and loses nothing."""
    name = f"adaptive-{uuid.uuid4().hex[:8]}"
    manner = ["--sync", "--timeout", "5000", "--no-realtime"] if patient else []
    command = ["jackd", "--name", name, *manner, "-d", "dummy", "--rate", str(rate), "--period", str(block)]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, env=os.environ | {"JACK_NO_AUDIO_RESERVATION": "1"}, **quiet) as process:
        try:
            jack.set_error_function(lambda message: None)
            while not _answers(name):
                if process.poll() is not None:
                    raise OSError(f"{' '.join(command)} ended with status {process.returncode}")
                time.sleep(0.1)
            yield name
        finally:
            process.terminate()


def environment(name):
    """The variables that make PortAudio, in another process, use this server."""
    return os.environ | {"JACK_DEFAULT_SERVER": name, "JACK_NO_START_SERVER": "1"}


@contextmanager
def studio(name, signal, most):
    """Play (frames, channels) in a loop. Gives a `Tape` of up to `most` frames, from the first sound that returns."""
    with closing(jack.Client("studio", servername=name, no_start_server=True)) as client:
        tape = Tape(client, np.ascontiguousarray(signal.T, np.float32), most)
        client.set_process_callback(tape.turn)
        client.activate()
        try:
            yield tape
        finally:
            client.deactivate()


class Tape:
    """`returned[k]` came back while frame `start + k` of the loop was played. Blocks must divide the loop."""

    def __init__(self, client, signal, most):
        self._signal, self._room = signal, np.full(most, 0, np.float32)
        self._sends = [client.outports.register(f"send_{number}") for number in range(len(signal))]
        self._return = client.inports.register("return")
        self._played = self._kept = self.start = 0

    @property
    def returned(self):
        return self._room[: self._kept]

    def turn(self, frames):
        at = self._played % self._signal.shape[1]
        for port, channel in zip(self._sends, self._signal, strict=True):
            port.get_array()[:] = channel[at : at + frames]
        self._played += frames
        block = self._return.get_array()
        if not self._kept and not block.any():
            self.start = self._played
        elif self._kept + frames <= len(self._room):
            self._room[self._kept : self._kept + frames] = block
            self._kept += frames

    def locate(self, loop, first):
        """The delay with which `loop` came back, over one turn of it from frame `first` of `returned`."""
        stretch = self.returned[first : first + len(loop)]
        match = np.fft.irfft(np.fft.rfft(stretch) * np.fft.rfft(loop).conj())
        delay = int(match.argmax() + self.start + first) % len(loop)
        return delay, stretch - np.roll(loop, match.argmax())


def _answers(name):
    try:
        jack.Client("probe", servername=name, no_start_server=True).close()
    except jack.JackError:
        return False
    return True
