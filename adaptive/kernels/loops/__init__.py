"""The sample loops: `identification` and `prediction` are the two block diagrams, and `loop` is what they share."""
