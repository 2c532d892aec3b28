"""How the benchmarks time things."""

import ctypes
import subprocess
import tempfile
import time
from pathlib import Path


def in_c(name, *libraries):
    """Build one of the C files here as well as the compiler can, and load it."""
    with tempfile.TemporaryDirectory() as folder:
        source, built = Path(__file__).with_name(name), Path(folder) / "built.so"
        options = ["-Ofast", "-march=native", "-shared", "-fPIC", "-w"]
        subprocess.run(["cc", *options, source, "-o", built, *(f"-l{library}" for library in libraries)], check=True)
        return ctypes.CDLL(str(built))


def side_by_side(*jobs, rounds=7):
    """The best time of each job, (function, samples), in ns a sample.

    The jobs take turns, so that a slow spell of the machine falls on all of them, and the first round,
    which may compile, cannot be the best.
    """
    best = [float("inf")] * len(jobs)
    for _ in range(rounds):
        for index, (function, samples) in enumerate(jobs):
            start = time.perf_counter()
            function()
            best[index] = min(best[index], (time.perf_counter() - start) / samples * 1e9)
    return best
