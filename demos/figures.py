"""What the demos share: their command line, their look, and where their data comes from."""

import argparse
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

TRUTH, MODEL, OTHER, ERROR, FOURTH = "#8a8a8a", "#0072b2", "#e69f00", "#d55e00", "#009e73"

_parser = argparse.ArgumentParser(description=sys.modules["__main__"].__doc__)
_parser.add_argument("data", nargs="?", type=Path, help="a folder of recordings; without it, signals are generated")
_parser.add_argument("-o", "--output", type=Path, default=Path(sys.argv[0]).stem + ".png", help="the figure's file")
arguments = _parser.parse_args()

plt.rcParams.update(
    {
        "axes.prop_cycle": plt.cycler(color=[MODEL, OTHER, FOURTH, ERROR]),
        "axes.spines.right": False,
        "axes.spines.top": False,
        "axes.titlelocation": "left",
        "axes.titlesize": 10,
        "figure.constrained_layout.use": True,
        "font.size": 9,
        "legend.frameon": False,
        "lines.linewidth": 1.2,
    }
)


def table(name):
    """A CSV file of the data folder, with columns by name; None if no folder was given."""
    if arguments.data:
        return np.genfromtxt(arguments.data / name, delimiter=",", names=True, dtype=None, encoding="utf-8")


def learning_curve(error, target, window):
    """The error over the target's variance, in dB, in windows: the x and y of a plot."""
    powers = np.mean(error[: len(error) // window * window].reshape(-1, window) ** 2, axis=1)
    return (np.arange(len(powers)) + 0.5) * window, 10 * np.log10(powers / target.var())


def save():
    plt.savefig(arguments.output, dpi=130)
    print(f"Wrote {arguments.output}")
