"""It works where nothing can be written, and on a CPU without this one's instructions."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import adaptive

FILTER = """
import numpy as np, adaptive
x = np.sin(np.arange(300.0) ** 1.5)
print(*adaptive.Identifier(5, 20, rule="nlms").process(x, np.tanh(x))[-10:], adaptive.__file__)
"""


def test_it_runs_on_a_generic_cpu_with_nowhere_to_cache(tmp_path):
    for package in ("adaptive", "streams"):
        source = Path(adaptive.__file__).parent.with_name(package)
        shutil.copytree(source, tmp_path / package, ignore=shutil.ignore_patterns("__pycache__"))
    for folder in tmp_path.rglob("__init__.py"):
        folder.with_name("__pycache__").touch()  # a file in the way stops even root
    nowhere = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), os.devnull)
    environment = {**os.environ, **nowhere, "NUMBA_CPU_NAME": "generic"}
    run = subprocess.run([sys.executable, "-c", FILTER], cwd=tmp_path, env=environment, capture_output=True, text=True)
    *numbers, location = run.stdout.split(maxsplit=10)
    assert location.startswith(str(tmp_path)) and "Compiling" in run.stderr

    x = np.sin(np.arange(300.0) ** 1.5)
    native = adaptive.Identifier(5, 20, rule="nlms").process(x, np.tanh(x))[-10:]
    assert [float(number) for number in numbers] == pytest.approx(native, abs=1e-4)
