"""Training a network on a whole record; validation; pruning."""
