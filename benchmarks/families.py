"""Each family of networks, a regression tree and nearest neighbours on the online tasks: error in dB, and seconds.

The first three learn as the stream flows. The others are fitted to the first half; the cascade then streams
on as the task allows, and scikit-learn's models stay as they are. Without a data folder, signals are generated.
"""

import argparse
import time
from functools import partial
from pathlib import Path

import numpy as np
import tasks
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeRegressor

from adaptive import Identifier, Predictor
from streams import TappedDelayLine


def cascade(task, effort):
    half, options = task.half, {"method": "cascade", "effort": effort, "free_run": 0}
    if task.horizon:
        start = half - task.horizon
        model = Predictor(task.taps, task.horizon).fit(task.x[:start], **options)
        return task.decibels(model.process(task.x[start : -task.horizon]))
    model = Identifier(task.taps, feedback=task.feedback).fit(task.x[:half], task.y[:half], **options)
    return task.decibels(model.process(task.x[half:], task.y[half:], learn=not task.frozen))


def outsider(task, regressor):
    rows = TappedDelayLine(task.taps, delay=task.horizon).process(task.x)
    if task.feedback:
        rows = np.c_[rows, TappedDelayLine(task.feedback, delay=1).process(task.y)]
    known = slice(task.taps + task.horizon, task.half - task.horizon)
    model = make_pipeline(StandardScaler(), regressor).fit(rows[known], task.y[known])
    return task.decibels(model.predict(rows[task.half :]))


def compare(chosen, effort):
    rivals = {
        "plain": tasks.Task.score,
        "recurrent": partial(tasks.Task.score, recurrent=True),
        "radial": partial(tasks.Task.score, activation="rbf"),
        "cascade": partial(cascade, effort=effort),
        "tree": partial(outsider, regressor=DecisionTreeRegressor(min_samples_leaf=5, random_state=0)),
        "neighbours": partial(outsider, regressor=KNeighborsRegressor(5, weights="distance")),
    }
    for task in tasks.generated(200)[1:3]:  # compile before the clock starts
        for rival in rivals.values():
            rival(task)
    print("| task |", " | ".join(rivals), "|")
    for task in chosen:
        cells = []
        for rival in rivals.values():
            start = time.process_time()
            cells.append(f"{rival(task):.1f} ({time.process_time() - start:.2f} s)")
        print(f"| {task.name} |", " | ".join(cells), "|", flush=True)


def wiener_hammerstein(data, effort):
    """The official split, in a free run."""
    x, y = tasks.columns(data / "wiener-hammerstein.csv", "u", "y", start=5200, stop=184_000)
    model, start = Identifier(taps=8, hidden=16, recurrent=True), time.process_time()
    error = model.fit(x[:100_000], y[:100_000], effort=effort).process(x[100_000:]) - y[100_000:]
    print(f"{1000 * np.sqrt(np.mean(error[50:] ** 2)):.3f} mV after {time.process_time() - start:.0f} s")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", type=Path, help="the folder of recordings")
    parser.add_argument("--wiener-hammerstein", action="store_true", help="fit a recurrent network to that instead")
    parser.add_argument("--effort", type=float, help="of each fit (0.05 for the table, and 1 otherwise)")
    options = parser.parse_args()
    if not options.wiener_hammerstein:
        compare(tasks.scoreboard(options.data) if options.data else tasks.generated(2000), options.effort or 0.05)
    elif options.data:
        wiener_hammerstein(options.data, options.effort or 1.0)
    else:
        parser.error("--wiener-hammerstein needs the folder of recordings")


if __name__ == "__main__":
    main()
