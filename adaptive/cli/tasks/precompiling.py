"""Compiles the linear baseline on another core. Numba compiles one thing at a time, so that takes another process."""

import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from numba.core import event

_FIRST_SAMPLE = {
    "Predictor": "import adaptive; adaptive.Predictor(hidden=0, rule='rls').process([0.0])",
    "Identifier": "import adaptive; adaptive.Identifier(hidden=0, rule='rls').process([0.0], [0.0])",
}


class _Starter(event.Listener):
    """Starts the process when this one begins to compile: the sign that the cache is cold."""

    def __init__(self, kind: str) -> None:
        self._program: str | None = _FIRST_SAMPLE[kind]
        self.process: subprocess.Popen[bytes] | None = None

    def on_start(self, _: event.Event) -> None:
        program, self._program, nowhere = self._program, None, subprocess.DEVNULL
        if program:
            command, path = [sys.executable, "-P", "-c", program], {"PYTHONPATH": os.pathsep.join(sys.path)}
            with suppress(OSError):  # then the baseline compiles in its turn
                self.process = subprocess.Popen(
                    command, stdin=nowhere, stdout=nowhere, stderr=nowhere, env=os.environ | path
                )

    def on_end(self, _: event.Event) -> None:
        pass

    def wait(self) -> None:
        self._program = None
        if self.process:
            self.process.wait()


@contextmanager
def precompiling(kind: str) -> Iterator[Callable[[], None]]:
    """Give a function to call before the baseline is used. It waits until the other process has filled the cache."""
    starter = _Starter(kind)
    try:
        with event.install_listener("numba:compile", starter):
            yield starter.wait
    finally:
        if starter.process:
            starter.process.kill()
            starter.process.wait()
