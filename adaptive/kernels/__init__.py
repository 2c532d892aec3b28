"""Compiled arithmetic on plain memory: the only place that knows the vector layout."""
