"""Repairing what a crash or a full disk leaves half written. All of it can be made again."""

import contextlib
import json
import shutil
import sqlite3
from pathlib import Path

import psutil

from .. import progress
from ..study.layout import Layout
from ..study.storage import replace_file


def _is_alive(pid: int) -> bool:
    with contextlib.suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False


def release_dvc(layout: Layout) -> None:
    """DVC's record of who is using which path, if it is unreadable or they have all ended."""
    path = layout.root / ".dvc" / "tmp" / "rwlock"
    with contextlib.suppress(OSError, ValueError, KeyError, TypeError, AttributeError):
        held = json.loads(path.read_bytes())
        users = [*held["write"].values(), *(one for own in held["read"].values() for one in own)]
        if not users or any(_is_alive(own["pid"]) for own in users):
            return
    path.unlink(missing_ok=True)


def drop_cut_records(layout: Layout) -> None:
    """Those that DVC would crash on, not report. The next run writes them again."""
    lock = layout.root / "dvc.lock"
    if lock.exists() and (text := lock.read_bytes()).endswith((b"hash: m", b"hash: md")):
        replace_file(lock, text.rpartition(b"\n")[0])
    # DVC ends a pointer with the file's name.
    for file in filter(Path.exists, (layout.ledger, layout.overrides)):
        pointer = Path(f"{file}.dvc")
        if pointer.exists() and f"path: {file.name}".encode() not in pointer.read_bytes():
            pointer.unlink()


def set_aside(layout: Layout, error: Exception) -> bool:
    """Whether DVC's error was about dvc.lock, which is now out of its way."""
    lock = layout.root / "dvc.lock"
    if layout.root / str(getattr(error, "path", "")) != lock or not lock.exists():
        return False
    kept = lock.replace(layout.private / "dvc.lock.damaged")
    progress.note(f"dvc.lock was damaged, and the next run makes it again. The old one is {kept}.")
    return True


def mend_side_cache(layout: Layout) -> None:
    if not (index := layout.cache / "cache.db").exists():
        return
    try:
        with contextlib.closing(sqlite3.connect(index)) as database:
            if database.execute("PRAGMA quick_check(1)").fetchone() == ("ok",):
                return
    except sqlite3.OperationalError:  # busy, or out of room, which says nothing of its content
        return
    except sqlite3.DatabaseError:
        pass
    shutil.rmtree(layout.cache.resolve())
    layout.cache.resolve().mkdir()
    progress.note("The side cache was damaged, and has been emptied.")
