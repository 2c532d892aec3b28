"""`fit` on its defaults against the records of public benchmarks, on their official splits.

    python benchmarks/records.py DATA [ROW ...]

DATA is a folder with the CSV files that the rows name, each with a header. Lorenz needs none. Times leave out
compilation. No fit sees a test span.
"""

import argparse
import time
import warnings
from pathlib import Path

import numpy as np

from adaptive import Identifier, Network, Predictor, choose
from streams.signals import lorenz as lorenz_signal

GIVEN = 50  # outputs that a model may see at the start of a test
LYAPUNOV_TIME = 1 / 0.906 / 0.025  # of the Lorenz system, in samples


def silverbox(data):
    """Wigren and Schoukens 2013."""
    record = read(data, "silverbox")
    model, seconds = timed(Identifier(taps=8, feedback=8, hidden=8).fit, *record[40650:105712].T)
    errors = [1000 * free_run(model, record[a:b]) for a, b in ((105712, 127400), (100, 40575), (100, 32100))]
    return f"{model}: {listed(errors)} mV in {seconds:.0f} s; best known 0.23, 0.33, 0.23"


def wiener_hammerstein(data):
    """Schoukens, Suykens and Ljung 2009."""
    record = read(data, "wiener-hammerstein")
    model, seconds = timed(Identifier(taps=36, feedback=6, hidden=14).fit, *record[5200:105200].T)
    return f"{model}: {1000 * free_run(model, record[105200:184000]):.3f} mV in {seconds:.0f} s; best known 0.241"


def tanks(data):
    """Schoukens and Noël 2017. The sizes come from cross validation on the training record."""
    training, test = read(data, "cascaded-tanks-train"), read(data, "cascaded-tanks-test")
    sizes = {"taps": [3, [0, 4, 8, 16, 24, 32]], "feedback": [1, 2, 3], "hidden": [3, 6]}
    chosen, seconds = timed(choose, Identifier(), *training.T, **sizes)
    errors = [free_run(Identifier(**chosen.settings | {"seed": seed}).fit(*training.T), test) for seed in range(5)]
    return f"{chosen}, chosen in {seconds:.0f} s: {median_of(errors)} V; best known 0.306"


def lorenz(_):
    """Lyapunov times for which a forecast stays within 0.4 standard deviations, on five trajectories."""
    runs = [np.split(lorenz_signal(6000, seed=seed), [5000]) for seed in range(5)]
    fits = [timed(Predictor(taps=1, hidden=32).fit, past) for past, _ in runs]
    ours = [valid_time(model.forecast(1000), future) for (model, _), (_, future) in zip(fits, runs, strict=True)]
    settings = [(radius, gain, ridge) for radius in (0.3, 0.8) for gain in (0.1, 0.3) for ridge in (1e-11, 1e-9)]
    peers = [[valid_time(reservoir_forecast(past, 1000, *one), future) for past, future in runs] for one in settings]
    peer = max(peers, key=np.median)
    return (
        f"{fits[0][0]}: {median_of(ours, 1)} in {fits[-1][1]:.1f} s each; reservoirpy with 500 units, at its best of "
        f"{len(settings)} settings: {median_of(peer, 1)}; ratio {np.median(ours) / np.median(peer):.2f}"
    )


def sunspots(data):
    """The error on 1921-55 over the variance of 1700-1979, after training to 1920."""
    series, errors = read(data, "sunspots")[:280, 1], []
    for seed in range(5):
        model, seconds = timed(Predictor(taps=12, hidden=3, seed=seed).fit, series[:221], prune=True)
        forecasts = [*model.forecast(1), *model.process(series[221:255], learn=False)]
        errors.append(np.mean((forecasts - series[221:256]) ** 2) / series.var())
    return f"{model}, pruned: {median_of(errors)} in {seconds:.1f} s each; linear 0.130"


def laser(data):
    """The time to reach the error with which scikit-learn's MLPRegressor ends, on the same rows of 12 taps."""
    from sklearn.neural_network import MLPRegressor

    series = read(data, "laser")
    table = np.lib.stride_tricks.sliding_window_view((series - series[:8000].mean()) / series[:8000].std(), 13)
    training, test = ((part[:, :12], part[:, 12]) for part in np.split(table, [8000]))

    def errors(predict):
        return np.array([10 * np.log10(np.mean((predict(rows) - targets) ** 2)) for rows, targets in (training, test)])

    lines, ratios = [], []
    for seed in range(3):
        peer, peer_seconds = timed(MLPRegressor(random_state=seed).fit, *training)
        for effort in np.geomspace(0.05, 1, 17):
            network, seconds = timed(Network(12, 8, seed=seed).fit, *training, effort=effort, restarts=1, validation=0)
            if errors(network)[0] <= errors(peer.predict)[0]:
                break
        ratios.append(peer_seconds / seconds)
        lines.append(
            f"MLPRegressor {listed(errors(peer.predict), 1)} dB in {peer_seconds:.2f} s; "
            f"8 hidden units {listed(errors(network), 1)} dB in {seconds:.2f} s"
        )
    usual, seconds = timed(Network(12, 8).fit, *training)
    lines.append(f"on defaults {listed(errors(usual), 1)} dB in {seconds:.1f} s")
    return "\n  ".join([f"times as fast: {median_of(ratios, 1)}. Training and test errors:", *lines])


def reservoir_forecast(past, count, radius, gain, ridge):
    from reservoirpy.nodes import Reservoir, Ridge

    centre, scale = past.mean(axis=0), past.std(axis=0)
    scaled = (past - centre) / scale
    bias = np.random.default_rng(0).uniform(-1, 1, 500)
    reservoir = Reservoir(500, sr=radius, input_scaling=gain, input_connectivity=1.0, bias=bias, seed=0)
    states = reservoir.run(scaled)
    with warnings.catch_warnings(action="ignore"):  # its best settings are ill-conditioned
        readout = Ridge(ridge=ridge).fit(states[100:-1], scaled[101:])
    forecasts = [readout(states[-1])]
    while len(forecasts) < count:
        forecasts.append(readout(reservoir(forecasts[-1])))
    return centre + scale * np.array(forecasts)


def valid_time(forecast, truth):
    wrong = ~(np.sqrt(np.mean(((forecast - truth) / truth.std(axis=0)) ** 2, axis=1)) < 0.4)
    return (wrong.argmax() if wrong.any() else len(truth)) / LYAPUNOV_TIME


def free_run(model, test):
    """The RMS error."""
    x, y = test.T
    model.reset()
    model.process(x[:GIVEN], y[:GIVEN], learn=False)
    return np.sqrt(np.mean((model.process(x[GIVEN:]) - y[GIVEN:]) ** 2))


def read(data, name):
    return np.loadtxt(data / f"{name}.csv", delimiter=",", skiprows=1)


def timed(function, *arguments, **options):
    start = time.perf_counter()
    return function(*arguments, **options), time.perf_counter() - start


def listed(values, decimals=3):
    return ", ".join(f"{value:.{decimals}f}" for value in values)


def median_of(values, decimals=3):
    return f"median {np.median(values):.{decimals}f} of {listed(values, decimals)}"


def main():
    rows = {
        row.__name__.replace("_", "-"): row for row in (silverbox, wiener_hammerstein, tanks, lorenz, sunspots, laser)
    }
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("rows", nargs="*", help=f"any of {', '.join(rows)}; all by default")
    arguments = parser.parse_args()
    if unknown := set(arguments.rows) - set(rows):
        parser.error(f"there is no row {unknown.pop()!r}; there are: {', '.join(rows)}")
    noise = np.random.default_rng(0).normal(size=100)
    Identifier(2, 2, 2).fit(noise, noise, iterations=1)  # compiles
    Predictor(2, 1, 2).fit(noise, iterations=1)
    for name in arguments.rows or rows:
        print(f"{name}: {rows[name](arguments.data)}", flush=True)


if __name__ == "__main__":
    main()
