"""What a hidden unit does with its weighted sum."""

from ..language.compiler import inline
from ..language.vectors import Vector, fma, if_positive, is_double, larger, smaller

ACTIVATIONS = ("tanh", "sigmoid", "sign", "relu", "rbf")
TANH, SIGMOID, SIGN, RELU = range(4)  # `radial` has the Gaussian units; those above them are tanh


@inline
def tanh(u: Vector) -> Vector:
    """With one division, and a NaN stays a NaN.

    In float32 it is a minimax rational function, good to 1e-6. In float64 it is good to the last places:
    Lambert's continued fraction on u / 8, and then tanh 2a = 2 tanh a / (1 + tanh² a) three times.
    """
    if not is_double(u):
        a = larger(-7.0, smaller(7.0, u))
        s = a * a
        top = a * fma(fma(s, 3.99357321e-6, 2.29263849e-3), s * s, fma(s, 0.123216646, 1.0))
        return top / fma(fma(s, 1.43932785e-4, 2.11497101e-2), s * s, fma(s, 0.456543267, 1.0))
    a = larger(-20.0, smaller(20.0, u)) / 8
    s = a * a
    top = a * fma(fma(s, 1 / 135135, 378 / 135135), s * s, fma(s, 17325 / 135135, 1.0))
    bottom = fma(fma(s, 28 / 135135, 3150 / 135135), s * s, fma(s, 62370 / 135135, 1.0))
    for _ in range(3):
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
