"""One writer at a time."""

from collections.abc import Iterator
from contextlib import contextmanager

import filelock

from lesionflow.errors import UserError
from lesionflow.study.layout import Layout


@contextmanager
def locked(layout: Layout) -> Iterator[None]:
    """The system releases the lock when its process ends, however that happens."""
    layout.private.mkdir(exist_ok=True)
    try:
        held = filelock.FileLock(layout.private / "lock").acquire(timeout=3)
    except filelock.Timeout as error:
        raise UserError(f"Another lesionflow command is at work in {layout.root}. Wait.") from error
    with held:
        yield
