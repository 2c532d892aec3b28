"""How far a fit has come."""

import contextlib
import sys
from collections.abc import Callable, Iterator

from .costs import Meter

LONG = 3e10  # operations: a fit that may keep its user waiting


@contextlib.contextmanager
def reporter(
    progress: bool | Callable[[float], None] | None, meter: Meter, budget: float
) -> Iterator[Callable[[], None]]:
    """A function to call after each iteration. `progress` is as in `Options`."""
    start = meter.operations

    def share() -> float:
        return min(1.0, (meter.operations - start) / budget)

    if callable(progress):
        yield lambda: progress(share())
        progress(1.0)
    elif progress or (progress is None and budget > LONG and sys.stderr and sys.stderr.isatty()):
        from rich.console import Console
        from rich.progress import Progress

        with Progress(console=Console(stderr=True)) as bar:
            task = bar.add_task("Fitting", total=1)
            yield lambda: bar.update(task, completed=share())
            bar.update(task, completed=1)
    else:
        yield lambda: None
