"""Making an SQLite store so that a crash cannot leave it half made."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


def unfinished(database: Path) -> Path:
    """A file that is there while the database is first being made."""
    return database.with_name(f"{database.name}-unfinished")


@contextmanager
def created_whole(database: Path) -> Iterator[None]:
    """A store whose first migrations were cut short can never be opened, so it starts afresh."""
    if (marker := unfinished(database)).exists():
        for ending in ("", "-journal", "-wal", "-shm"):
            with suppress(FileNotFoundError):
                Path(f"{database}{ending}").replace(f"{database}-abandoned{ending}")
    if not database.exists():
        marker.touch()
    yield
    marker.unlink(missing_ok=True)
