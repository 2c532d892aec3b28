"""Time a sample of learning, side by side with the peers.

Needs a C compiler, Debian's libfann-dev and libliquid-dev, and `pip install ".[benchmarks]"`.
Ours is timed through the public names, with scaling and guards on.
"""

import ctypes

import numpy as np
import padasip
import pyroomacoustics
from timing import in_c, side_by_side

from adaptive import Identifier
from streams import TappedDelayLine

X = np.random.default_rng(0).standard_normal(100_000)
Y = np.tanh(np.convolve(X, [0.8, -0.5, 0.3])[: X.size])


def c_peer(function, taps, units=0, count=20_000):
    arrays = [X[:count].astype(np.float32), Y[:count].astype(np.float32), np.empty(count, np.float32)]
    return lambda: function(*(ctypes.c_void_p(array.ctypes.data) for array in arrays), count, taps, units), count


def in_python(function, first, count=1000):
    pairs = list(zip(first[:count], Y[:count].tolist(), strict=True))

    def loop():
        for a, b in pairs:
            function(a, b)

    return loop, count


def ours(count=X.size, **settings):
    model = Identifier(**settings)
    return lambda: model.process(X[:count], Y[:count]), count


def comparisons(c):
    """Each is the work, the peer, the ratio aimed for, and then our job and the peer's."""
    for taps, units in [(16, 16), (24, 20), (32, 16), (40, 24), (50, 30), (64, 32)]:
        work, job = f"lms {taps}-{units}-1", ours(taps=taps, hidden=units, rule="lms")
        yield work, "plain C", 2, job, c_peer(c.plain_c, taps, units)
        yield work, "FANN", 10, job, c_peer(c.fann, taps, units)
    for taps in [256, 500, 1024]:
        yield f"nlms, {taps} taps", "liquid-dsp", 10, ours(taps=taps, hidden=0, rule="nlms"), c_peer(c.liquid, taps)

    peer = in_python(pyroomacoustics.adaptive.RLS(32).update, X.tolist())
    yield "rls, 32 taps", "pyroomacoustics", 25, ours(20_000, taps=32, hidden=0, rule="rls"), peer

    rows = list(TappedDelayLine(16).process(X[:5000]))
    mlp = padasip.ann.NetworkMLP([16], 16, outputs=1, activation="tanh", mu=0.01)
    yield "Identifier()", "padasip MLP", 2, ours(5000), in_python(lambda x, y: (mlp.predict(x), mlp.update(y)), rows)

    adapt, step = padasip.filters.FilterNLMS(16).adapt, Identifier(16, 16, rule="lms").step
    pairs = list(zip(Y.tolist(), rows, strict=False))
    peer = lambda: [adapt(y, row) for y, row in pairs], len(pairs)
    yield "step(), lms 16-16-1", "padasip NLMS", 8, in_python(step, X.tolist(), 20_000), peer


if __name__ == "__main__":
    print("| work | ours, ns | peer | peer, ns | ratio | aim |\n| --- | --- | --- | --- | --- | --- |")
    for work, peer, aim, *jobs in comparisons(in_c("peers.c", "floatfann", "liquid", "m")):
        we, they = side_by_side(*jobs)
        print(f"| {work} | {we:.0f} | {peer} | {they:.0f} | {they / we:.1f} | {aim} |", flush=True)
