"""Training a network on a whole record. Each group of files imports only from those above it.

options, work                         what the user asked for, and the count of what it costs
glitches, record                      the data
costs, runs, objective                what is minimised: one step or through time, and then with decay
marquardt, methods, soap, descent     the optimisers, and one watched run of them
pruning, training, cascade            the plan of a fit
fitting, classes                      the ways in
"""

from .options import Options

__all__ = ["Options"]
