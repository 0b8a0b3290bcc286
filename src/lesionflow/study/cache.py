"""The side cache of per-image results, keyed by content, params and code.

Recipes share it. Deleting it changes no result.
"""

import copy
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import diskcache
import safetensors.numpy

from lesionflow.arrays import State
from lesionflow.digests import digest
from lesionflow.study.code import code_of
from lesionflow.study.model_files import to_bytes

_LIMIT_BYTES = 20 * 2**30


@contextmanager
def _writing() -> Iterator[None]:
    try:
        yield
    except sqlite3.OperationalError as error:
        raise OSError(f"Cannot write to the side cache: {error}.") from error


class Cache:
    def __init__(self, folder: Path) -> None:
        with _writing():
            self._store = diskcache.Cache(folder, size_limit=_LIMIT_BYTES, sqlite_synchronous=0)
        self._scope = ""

    def for_code(self, module: str, *params: object) -> "Cache":
        """A part of the cache that empties when this module, its imports or the params change."""
        part = copy.copy(self)
        part._scope = digest(self._scope, code_of(module), *params)
        return part

    def get(self, key: object) -> State | None:
        stored = self._store.get(digest(self._scope, key))
        try:
            return None if stored is None else safetensors.numpy.load(stored)
        except safetensors.SafetensorError:
            return None  # cut short by a crash, so compute it again

    def put(self, key: object, state: State) -> None:
        with _writing():
            self._store.set(digest(self._scope, key), to_bytes(state))

    def remember(self, key: object, compute: Callable[[], State]) -> State:
        state = self.get(key)
        if state is None:
            state = compute()
            self.put(key, state)
        return state
