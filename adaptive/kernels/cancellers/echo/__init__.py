"""The echo canceller's kernels. `loop` wires them together."""
