"""Files that appear whole or not at all."""

import hashlib
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def atomic_path(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Give a temporary path that replaces `path` when the block ends well, and vanishes when it does not.

    The temporary path ends like `path`, so libraries that choose a format by suffix choose the same one.
    """
    path = Path(path)
    if path.exists() and not path.is_file():
        yield path  # a device or a named pipe can be written to, but must never be replaced
        return
    final = path.resolve()  # write through a symbolic link
    temporary = final.with_name(f"{_tag(final)}-{os.urandom(6).hex()}{path.suffix}")
    try:
        temporary.touch(exist_ok=False)
        if final.exists():
            shutil.copymode(final, temporary)
        yield temporary
        with temporary.open("rb+") as written:
            os.fsync(written.fileno())
        temporary.replace(final)
    except OSError as error:
        if error.filename is not None and str(error.filename) == str(temporary):
            error.filename = str(path)  # the user has never heard of the temporary name
        raise
    finally:
        temporary.unlink(missing_ok=True)


def discard_partial(paths: Iterable[str]) -> None:
    """Remove what killed processes left behind while they were writing these paths."""
    finals = [Path(path).resolve() for path in paths]
    tags = {final.with_name(_tag(final)) for final in finals}
    for folder in {final.parent for final in finals}:
        for leftover in folder.glob(".partial-*"):
            if leftover.with_name("-".join(leftover.name.split("-")[:2])) in tags:
                leftover.unlink(missing_ok=True)


def _tag(final: Path) -> str:
    return f".partial-{hashlib.sha256(os.fsencode(final.name)).hexdigest()[:12]}"
