"""A module for each command: its options, and the task that they describe."""
