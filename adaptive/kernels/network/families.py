"""Which kernels a shape needs. Each family is a class of its own, so the plain network pays nothing for the others."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from .deferred import Deferred
from .layers import Layers
from .radial import Radial
from .recurrent import Recurrent
from .shape import Shape


def build_layers(shape: Shape, weights: NDArray[Any], dtype: DTypeLike = np.float64, defer: bool = False) -> Layers:
    """`defer` allows `Deferred` updates."""
    plain = Deferred if defer and shape.hidden else Layers
    return (Recurrent if shape.context else Radial if shape.radial else plain).build(shape, weights, dtype)
