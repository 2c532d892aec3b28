"""The hum canceller's kernels. `loop` wires them together."""
