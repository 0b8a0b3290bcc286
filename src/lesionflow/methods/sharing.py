"""Work that several folds of one stage have in common."""

from collections.abc import Callable, Hashable, Mapping
from concurrent.futures import Future
from typing import Any, Self, TypeVar

Result = TypeVar("Result")


class Shared:
    """Each result is computed once, by whichever thread comes to it first."""

    def __init__(self) -> None:
        self._results: dict[Hashable, Future[Any]] = {}

    def __reduce__(self) -> tuple[type[Self], tuple[()]]:
        """Another process starts with nothing."""
        return type(self), ()

    def results(self, work: Mapping[Any, Callable[[], Result]]) -> list[Result]:
        """In order. What another thread has begun is waited for only after the rest is done."""
        for key, compute in work.items():
            mine: Future[Result] = Future()
            if self._results.setdefault(key, mine) is mine:
                try:
                    mine.set_result(compute())
                except BaseException as error:
                    mine.set_exception(error)
                    raise
        return [self._results[key].result() for key in work]
