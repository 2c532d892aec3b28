"""What a stream costs in a bank, and what a second Dask worker buys.

python benchmarks/fleet.py [ticks] [streams] [workers]
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import soundfile

from adaptive import Bank, Identifier, Predictor


def signals(*shape):
    x = np.random.default_rng(0).standard_normal(shape)
    return x, np.tanh(x + 0.5 * np.roll(x, 1, axis=0))


def seconds(call, *arguments):
    start = time.perf_counter()
    call(*arguments)
    return time.perf_counter() - start


def tick_cost(bank, *blocks, ticks):
    """The median seconds a member, once the scales have settled and every member is learning."""
    for _ in range(4):
        bank.process(*blocks)
    spent = [seconds(bank.step, *(block[k % len(block)] for block in blocks)) for k in range(ticks)]
    return np.median(spent) / len(bank)


def ticks():
    def model():
        return Identifier(16, 16, rule="lms")

    lone, (x, y) = model(), signals(200_000)
    alone = np.median([seconds(lone.process, x, y) for _ in range(9)]) / len(x)
    print("| 16-16-1, lms | ns a sample | against a lone model |\n| --- | --- | --- |")
    print(f"| a lone model's `process` | {alone * 1e9:.0f} | 1 |")
    for members, count in [(1000, 2000), (100_000, 64)]:
        cost = tick_cost(Bank(model(), members), *signals(64, members), ticks=count)
        print(f"| a tick of {members:,} | {cost * 1e9:.0f} | {cost / alone:.2f} |")


def streams(members=10_000):
    print("| member | memory | a sample | a million: memory | a million: one tick |\n| --- | --- | --- | --- | --- |")
    for settings in [{"hidden": 0, "rule": "nlms"}, {"hidden": 16, "rule": "lms"}, {"hidden": 0, "rule": "rls"}, {}]:
        bank = Bank(Predictor(**settings), members if settings else members // 10)
        cost = tick_cost(bank, signals(64, len(bank))[1], ticks=64)
        size = bank.nbytes / len(bank)
        name = ", ".join(f"{key}={value!r}" for key, value in settings.items())
        million = f"{size / 1e3:.1f} GB | {cost * 1e6:.2f} s"
        print(f"| `Predictor({name})` | {size / 1e3:.1f} kB | {cost * 1e6:.2f} µs | {million} |")


def predict(inputs, output, *options):
    line = [sys.executable, "-m", "adaptive", "predict", inputs, "-o", output, *options]
    subprocess.run(line, check=True, capture_output=True)


def workers(files=16, samples=150_000):
    """The whole command, from start to exit. The Dask workers are running already, and have done a short job each."""
    from distributed import LocalCluster

    with tempfile.TemporaryDirectory() as root:
        short, long = Path(root, "short"), Path(root, "long")
        for folder, length in ((short, 1000), (long, samples)):
            folder.mkdir()
            for number in range(files):
                soundfile.write(folder / f"{number}.wav", 0.3 * signals(length)[1], 16000)
        dask, local = [], []
        for count in (1, 2):
            loopback = {
                "host": "127.0.0.1",
                "dashboard_address": "127.0.0.1:0",
                "scheduler_kwargs": {"dashboard": False},
            }
            with LocalCluster(n_workers=count, threads_per_worker=1, **loopback) as cluster:
                predict(short, short / f"dask{count}", "--scheduler", cluster.scheduler_address)
                dask.append(seconds(predict, long, long / f"dask{count}", "--scheduler", cluster.scheduler_address))
            local.append(seconds(predict, long, long / f"local{count}", "--jobs", str(count)))
    print(f"| {files} files of {samples:,} samples | one worker | two | gain |\n| --- | --- | --- | --- |")
    for name, (one, two) in {"Dask": dask, "local": local}.items():
        print(f"| {name} | {one:.1f} s | {two:.1f} s | {one / two:.2f} |")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (ticks, streams, workers)}
    for name in sys.argv[1:] or parts:
        parts[name]()
        print()
