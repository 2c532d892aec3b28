"""The small language that kernels are written in: structs, pointers and vectors, compiled by Numba."""
