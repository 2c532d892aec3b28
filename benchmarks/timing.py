"""How the benchmarks time things."""

import time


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
