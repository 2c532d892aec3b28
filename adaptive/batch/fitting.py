"""`fit`: from recordings to a trained network."""

from collections.abc import Sequence
from typing import Any

from ..network import Network
from .costs import Cost
from .record import Record, Recording
from .training import Options, train


def fit(network: Network, recordings: Sequence[Recording], lags: list[list[int]], **settings: Any) -> Network:
    """A network like `network`, fitted to the recordings. `lags` is as for `Record`."""
    options = Options(**settings)
    network = network._holding(network._function.copy())
    record = Record(network, recordings, lags)
    network.units = record.units
    network.history = train(network, Cost(network.shape, record), options)
    return network
