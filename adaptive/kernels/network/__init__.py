"""The network's forward pass and gradient. `layers` is the plain one, and the other families vary it."""
