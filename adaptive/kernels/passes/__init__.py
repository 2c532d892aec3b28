"""Passes over a whole record, for `fit`."""
