"""Time shapes and interfaces that nothing was tuned to, against the 16-16-1 network's cost for each weight."""

import sys

import numpy as np
from timing import side_by_side

from adaptive import LMS, Bank, Identifier, Network, Predictor
from streams import TappedDelayLine

COUNT = 20_000
NOISE = np.random.default_rng(0).standard_normal((2**20, 16))

# The channels of input and target, and the settings.
SHAPES = [
    (1, 1, {"taps": 17, "hidden": 17}),
    (1, 1, {"taps": 29, "hidden": 9}),
    (1, 1, {"taps": 3, "hidden": 57}),
    (1, 1, {"taps": 1, "hidden": 85}),
    (1, 1, {"taps": 63, "hidden": 3}),
    (1, 1, {"taps": 131, "hidden": 1}),
    (1, 1, {"taps": 257, "hidden": 0}),
    (1, 1, {"taps": 200, "hidden": 100}),
    (1, 1, {"taps": 11, "hidden": (13, 7)}),
    (1, 1, {"taps": 2, "hidden": (33, 5)}),
    (1, 1, {"taps": 7, "hidden": (9, 9, 9)}),
    (1, 1, {"taps": 5, "hidden": (9, 9, 9, 9)}),
    (1, 1, {"taps": 9, "feedback": 7, "hidden": 15}),
    (1, 1, {"taps": list(range(0, 60, 3)), "hidden": 12}),
    (4, 3, {"taps": 5, "hidden": 9}),
    (16, 1, {"taps": 1, "hidden": 16}),
    (8, 8, {"taps": 4, "hidden": 0}),
    *[(1, 1, {"taps": 27, "hidden": 9, "activation": name}) for name in ("sigmoid", "sign", "relu", "rbf")],
    (1, 1, {"taps": 27, "hidden": 9, "rule": "nlms"}),
    (1, 1, {"taps": 27, "hidden": 9, "rule": LMS(momentum=0.5, decay=1e-4)}),
    (1, 1, {"taps": 27, "hidden": 9, "scale": False}),
    (1, 1, {"taps": 8, "hidden": 12, "recurrent": True}),
]
PREDICTORS = [(16, 1, 16), (16, 3, 16), (63, 3, 3), (11, 1, (13, 7)), (11, 3, (13, 7))]


def blocks(model, *signals, length=COUNT):
    parts = [[signal[start : start + length] for signal in signals] for start in range(0, len(signals[0]), length)]
    return each(model.process, parts), len(signals[0])


def calls(function, *signals, count=5000):
    frames = zip(*(one[:count].tolist() if one.ndim == 1 else one[:count] for one in signals), strict=True)
    return each(function, list(frames)), count


def each(function, arguments):
    def loop():
        for these in arguments:
            function(*these)

    return loop


def tuned():
    return Identifier(16, 16, rule="lms")


def shapes():
    print("| first-order shape | weights | ns a sample | cost of a weight, over 16-16-1's |\n| --- | --- | --- | --- |")
    x, reference = NOISE[:COUNT, 0].copy(), tuned()
    jobs = {"Predictor({}, horizon={}, hidden={})".format(*one): (Predictor(*one, "lms"), x) for one in PREDICTORS}
    for inputs, outputs, settings in SHAPES:
        name = ", ".join(f"{key}={value}" for key, value in settings.items())
        name += f"; {inputs} in, {outputs} out" if inputs > 1 else ""
        signals = NOISE[:COUNT, :inputs].copy(), np.tanh(NOISE[:COUNT, :outputs])
        jobs[name] = Identifier(**{"rule": "lms"} | settings), *signals
    for name, (model, *signals) in jobs.items():
        time, base = side_by_side(blocks(model, *signals), blocks(reference, x, np.tanh(x)))
        weights = model.network.weights.size
        ratio = time / weights / (base / reference.network.weights.size)
        print(f"| {name} | {weights:,} | {time:.0f} | {ratio:.1f} |", flush=True)


def interfaces():
    print("\n| 16-16-1 `lms` through | ns a sample, or a call |\n| --- | --- |")
    x, y = NOISE[:, 0].copy(), np.tanh(NOISE[:, 0])
    jobs = {f"blocks of {n:,}": blocks(tuned(), x[: 2000 * n], y[: 2000 * n], length=n) for n in (1, 64, 1024, 2**20)}
    jobs["strided float32 blocks"] = blocks(tuned(), NOISE[:, :4].astype(np.float32)[:, 0], y.astype(np.float32))
    ahead, line, network = Predictor(16, 1, 16, "lms"), TappedDelayLine(16), Network(16, 16, rule="lms")
    jobs |= {
        "`step` on numbers": calls(tuned().step, x, y),
        "`step` with no target": calls(tuned().step, x),
        "`step` on 2 channels of 8 taps": calls(Identifier(8, 16, rule="lms").step, NOISE[:, :2], y),
        "`Predictor.step`": calls(ahead.step, x),
        "the same, with a known input": calls(Predictor(15, 1, 16, "lms").step, x, y),
        "the same, with a season": calls(Predictor(12, 1, 16, "lms", season=48).step, x),
        "`Predictor.interval`": calls(lambda _: ahead.interval(), x),
        "`Predictor.forecast(10)`": calls(lambda _: ahead.forecast(10), x, count=200),
        "`TappedDelayLine.push` and `Network.learn`": calls(lambda x, y: network.learn(line.push(x), y), x, y),
        "a tick of a `Bank` of 4": calls(Bank(tuned(), 4).step, NOISE[:, :4], NOISE[:, 4:8]),
    }
    for name, time in zip(jobs, side_by_side(*jobs.values(), rounds=3), strict=True):
        print(f"| {name} | {time:,.0f} |", flush=True)


def second_order():
    print("\n| second-order model | weights | µs a sample |\n| --- | --- | --- |")
    for inputs, outputs, settings in [
        *[(1, 1, {"taps": taps}) for taps in (2, 16, 50, 256, 1024)],
        (1, 4, {"taps": 16}),
        (1, 1, {"taps": 16, "hidden": 0}),
        (1, 1, {"taps": 16, "rule": "rls"}),
    ]:
        model = Identifier(**settings)
        (time,) = side_by_side(blocks(model, NOISE[:3000, :inputs], np.tanh(NOISE[:3000, :outputs])), rounds=3)
        print(f"| {settings}, {outputs} output(s) | {model.network.weights.size:,} | {time / 1000:.1f} |", flush=True)


if __name__ == "__main__":
    for table in sys.argv[1:] or ["shapes", "interfaces", "second_order"]:
        globals()[table]()
