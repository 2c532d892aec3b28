"""What a hidden unit does with its weighted sum."""

from .compiler import inline
from .vectors import Vector, fma, if_positive, is_double, larger, smaller

ACTIVATIONS = ("tanh", "sigmoid", "sign", "relu", "rbf")
TANH, SIGMOID, SIGN, RELU = range(4)  # `radial` has the Gaussian units; those above them are tanh


@inline
def tanh(u: Vector) -> Vector:
    """Lambert's continued fraction on a fraction of u, then tanh 2a = 2 tanh a / (1 + tanh² a).

    Numerator and denominator stay apart until the end, so it takes one division. The result is good
    to a few units in the last place of either precision. A NaN stays a NaN.
    """
    doublings, limit = (3, 20.0) if is_double(u) else (1, 9.0)
    a = larger(-limit, smaller(limit, u)) * (1 / (1 << doublings))
    s = a * a
    top = a * fma(fma(s, 1 / 135135, 378 / 135135), s * s, fma(s, 17325 / 135135, 1.0))
    bottom = fma(fma(s, 28 / 135135, 3150 / 135135), s * s, fma(s, 62370 / 135135, 1.0))
    for _ in range(doublings):
        top, bottom = (top + top) * bottom, fma(top, top, bottom * bottom)
    return top / bottom


@inline
def gaussian(squared: Vector) -> Vector:
    """exp(-squared), to within rounding of 1. So its tails are exactly 0, and never subnormal."""
    half = tanh(0.5 * squared)
    return larger(0.0, (1.0 - half) / (1.0 + half))


@inline
def activate(activation: int, u: Vector) -> tuple[Vector, Vector]:
    """The units' activity and its slope. Sign units have no slope, so they borrow tanh's."""
    if activation == RELU:
        return larger(0.0, u), if_positive(u, 1.0, 0.0)
    smooth = tanh(0.5 * u if activation == SIGMOID else u)
    slope = fma(-smooth, smooth, 1.0)
    if activation == SIGMOID:
        return fma(0.5, smooth, 0.5), 0.25 * slope
    if activation == SIGN:
        return if_positive(u, 1.0, if_positive(-u, -1.0, 0.0)), slope
    return smooth, slope
