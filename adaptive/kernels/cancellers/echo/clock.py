"""The skew between the loudspeaker's clock and the microphone's, which makes the whole echo slide in time."""

from ...language.compiler import inline
from ...language.struct import Fixed, Struct

QUICK = 0.4  # seconds in which the skew would undo a slip
SLOW = 3.0  # seconds over which it is averaged
LEAST, MOST = 1.2e-5, 1e-3


class Clock(Struct):
    period: Fixed[float]  # of a block, in seconds
    skew: float  # the delay's growth per second
    usual: float  # its mean, which is trusted through a pause

    @inline
    def slide(self) -> float:
        """The delay's growth in a block. A skew that may be mere noise is left out: it would walk the filter away."""
        size = (self.skew / LEAST) ** 4
        return self.period * self.skew * size / (1 + size)

    @inline
    def follow(self, slip: float, activity: float) -> None:
        """`slip` is how much later than expected the last block's echo came."""
        coasting = (1 - activity) * self.period * (self.usual - self.skew)
        self.skew = max(-MOST, min(MOST, self.skew + (activity * slip + coasting) / QUICK))
        self.usual += activity * self.period / SLOW * (self.skew - self.usual)
