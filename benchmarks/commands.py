"""Times the command: start-up, long audio against `process`, tables, pipes, and growth with length.

    python benchmarks/commands.py [DATA_FOLDER] [--scale 1]

With a data folder, start-up is timed on its laser.csv; everything else runs on generated signals. Rates are for
whole processes, start-up included, and again for the extra samples of a run ten times as long.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import soundfile

from adaptive import Identifier
from streams.plants import wiener
from streams.signals import mackey_glass
from streams.tables import TableWriter

COMMAND = [sys.executable, "-m", "adaptive"]

# A child's peak memory starts from its parent's, so each command is started by a small go-between.
MEASURE = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)
"""


def measure(arguments, stdin=os.devnull, rounds=3):
    """The best time in seconds, and the least peak memory in MB. The first round may compile."""
    results = []
    for _ in range(rounds):
        with open(stdin, "rb") as file:
            printed = subprocess.check_output([sys.executable, "-c", MEASURE, *map(str, arguments)], stdin=file)
        results.append([float(value) for value in printed.split()])
    return np.min(results, axis=0)


def write_table(path, **columns):
    with TableWriter.open(path) as writer:
        writer.write_header(list(columns))
        writer.write(list(columns.values()))


def start_up(folder, data):
    series = data / "laser.csv" if data else folder / "series.csv"
    if not data:
        write_table(series, x=mackey_glass(10_000))
    numba = measure([sys.executable, "-c", "import numba"], rounds=5)[0]
    print(f"Start-up; importing Numba takes {numba:.2f} s")
    for line in (["--help"], ["predict", series]):
        seconds = measure([*COMMAND, *line], rounds=5)[0]
        print(f"  {' '.join(Path(word).name for word in line):24}{seconds:6.2f} s  {seconds / numba:4.1f}x")


def long_audio(folder, samples, **settings):
    options = [word for name, value in settings.items() for word in (f"--{name}", str(value))]
    x = np.random.default_rng(0).uniform(-0.5, 0.5, samples)
    y = wiener(x)
    results = []
    for length in (samples // 10, samples):
        for name, signal in (("x", x), ("y", y)):
            soundfile.write(folder / f"{name}.wav", signal[:length], 48_000, "PCM_16")
        files = [folder / "x.wav", folder / "y.wav", "-o", folder / "out.wav"]
        results.append(measure([*COMMAND, "identify", *files, *options], rounds=2))
    (short, short_memory), (long, memory) = results
    Identifier(**settings).process(x[:100], y[:100])
    start = time.perf_counter()
    Identifier(**settings).process(x, y)
    bare = time.perf_counter() - start
    print(f"identify x.wav y.wav -o out.wav {' '.join(options)} on {samples:,} samples; process takes {bare:.1f} s")
    print(f"  {long:.1f} s: {long / bare:.2f}x process, extra samples {(long - short) / 0.9 / bare:.2f}x")
    print(f"  {memory:.0f} MB; a tenth of it takes {short:.1f} s and {short_memory:.0f} MB")


def tables(folder, scale):
    rows = int(1e7 * scale)
    values = wiener(np.random.default_rng(0).normal(size=rows)).round(5)
    for name, length in (("short", rows // 10), ("long", rows)):
        write_table(folder / f"{name}.csv", time=(np.arange(length) / 100).round(2), value=values[:length])
    print(f"predict --rule nlms on {rows:,} rows, in millions of rows a second")
    for label, options in (("report only", ["--json"]), ("forecast table", ["-o", folder / "out.csv"]), ("pipe", None)):
        (short, short_memory), (long, memory) = (
            measure([*COMMAND, "predict", "--rule", "nlms", *([path, *options] if options else ["-"])], path, rounds=2)
            for path in (folder / "short.csv", folder / "long.csv")
        )
        print(
            f"  {label:16}{rows / long / 1e6:5.2f}, extra rows {0.9 * rows / (long - short) / 1e6:5.2f}"
            f"   {memory:.0f} MB ({short_memory:.0f} at 1/10)"
        )


def answers():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    waits = []
    with subprocess.Popen([*COMMAND, "predict", "-"], bufsize=0, **pipes) as process:
        for value in mackey_glass(2000):
            start = time.perf_counter()
            process.stdin.write(b"%f\n" % value)
            process.stdout.read(100)
            waits.append(time.perf_counter() - start)
        process.stdin.close()
    median, slow = 1e3 * np.percentile(waits[1:], [50, 99])
    print(f"predict - answers a line in {median:.2f} ms (99 % within {slow:.2f} ms)")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", nargs="?", type=Path)
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies every length")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        start_up(Path(name), arguments.data)
        answers()
        tables(Path(name), arguments.scale)
        long_audio(Path(name), int(5e6 * arguments.scale))
        long_audio(Path(name), int(1e8 * arguments.scale), rule="lms", hidden=16)
        long_audio(Path(name), int(1e8 * arguments.scale), rule="nlms", taps=256, hidden=0)


if __name__ == "__main__":
    main()
