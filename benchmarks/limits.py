"""Set the main kernels beside this machine's limits: its multiply-adds, and its reading and writing. Needs `cc`."""

import ctypes

import numpy as np
from timing import in_c, side_by_side

from adaptive import Bank, Identifier

X = np.random.default_rng(0).standard_normal(100_000)
Y = np.tanh(X)


def kernels():
    """Each is a name, a job, and a sample's multiply-adds and rewritten floats. A float64 counts as two."""
    for taps, units, rule in [(16, 16, "lms"), (64, 32, "lms"), (200, 100, "lms"), (1024, 0, "nlms")]:
        model = Identifier(taps, units, rule=rule)
        weights = model.network.weights.size
        each = 3 if rule == "nlms" else 2  # the output, the update, and for nlms the power
        yield f"`{rule}` {taps}-{units}-1", streaming(model, 10**7 // weights), each * weights, weights
    yield "`rls` 32-0-1", streaming(Identifier(32, 0, rule="rls"), 10_000), 2 * 3 * 33**2, 2 * 33**2
    for taps in 16, 50:
        model = Identifier(taps)
        half = model.network.weights.size**2 // 2  # of the covariance: two updates, and two products each way
        yield f"the default rule, {taps} taps", streaming(model, 1000), 2 * 6 * half, 2 * half


def streaming(model, count):
    return lambda: model.process(X[:count], Y[:count]), count


def limits(c, products, floats, passes):
    data = np.zeros(floats + 128, np.float32)
    address, size = ctypes.c_void_p(data.ctypes.data + -data.ctypes.data % 64), ctypes.c_size_t
    arithmetic = lambda: c.multiply_add(address, size(products * passes)), passes
    return arithmetic, (lambda data=data: c.rewrite(address, size(floats), size(passes)), passes)


def show(name, ours, arithmetic, memory):
    print(f"| {name} | {ours:,.0f} | {arithmetic:,.0f} | {memory:,.0f} | {max(arithmetic, memory) / ours:.0%} |")


if __name__ == "__main__":
    c = in_c("limits.c")
    print(
        "| ns a sample | ours | arithmetic alone | memory alone | share of the nearer limit |"
        + "\n"
        + "| --- " * 5
        + "|"
    )
    for name, job, products, floats in kernels():
        show(name, *side_by_side(job, *limits(c, products, floats, job[1])))
    bank = Bank(Identifier(16, 16, rule="lms"), X.size)
    for k in range(20):  # fills the delay lines
        bank.step(np.roll(X, k), np.roll(Y, k))
    times = side_by_side((lambda: bank.step(X, Y), 1), *limits(c, 2 * 305 * X.size, 305 * X.size, 1))
    show("a bank of 100,000 `lms` 16-16-1", *(time / X.size for time in times))
