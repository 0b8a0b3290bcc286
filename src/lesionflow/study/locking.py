"""One writer at a time."""

from collections.abc import Iterator
from contextlib import contextmanager

import filelock

from lesionflow.errors import UserError
from lesionflow.study.layout import Layout


@contextmanager
def locked(layout: Layout, role: str = "command") -> Iterator[None]:
    """The system releases the lock when its process ends, however that happens."""
    layout.private.mkdir(exist_ok=True)
    try:
        held = filelock.FileLock(layout.private / ("lock" if role == "command" else role)).acquire(
            timeout=3
        )
    except filelock.Timeout as error:
        raise UserError(f"Another lesionflow {role} is at work in {layout.root}. Wait.") from error
    with held:
        yield
