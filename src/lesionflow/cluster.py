"""Handing work to a Dask cluster, if one is named. Its workers must see the study at its path."""

import functools
import math
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future
from contextlib import chdir
from pathlib import Path
from typing import Any, TypeVar

from lesionflow.digests import digest
from lesionflow.errors import UserError
from lesionflow.hardware import in_order
from lesionflow.study.layout import Layout

SCHEDULER_VARIABLE = "LESIONFLOW_SCHEDULER"
_PATIENCE = 30  # seconds
_LARGEST_SHARD = 256
_ONE_JOB = threading.Lock()  # A process has one working directory, and one torch generator.

Result = TypeVar("Result")


def scheduler() -> str | None:
    return os.environ.get(SCHEDULER_VARIABLE) or None


def shared_folder() -> Path | None:
    """For scratch files that workers write to. None without a cluster."""
    return Layout(Path.cwd()).private if scheduler() else None


def _outlook(folder: Path) -> tuple[bool, str]:
    """Whether this process sees the study, and a hash of the code that it would run there."""
    from lesionflow.study.code import code_of, source_of

    steps = source_of("lesionflow.methods.steps")
    assert steps
    home = steps.parents[1]
    modules = (
        ".".join(own.relative_to(home).with_suffix("").parts) for own in steps.parent.rglob("*.py")
    )
    stages = (f"stages.{name}" for name in ("mask", "transform", "extract", "select", "train"))
    code = code_of(*(f"lesionflow.{name}" for name in (*modules, *stages)))
    return (folder / "params.yaml").is_file(), digest(code)


@functools.cache
def connect(folder: Path) -> Any:
    """A client, once every worker is known to give this machine's results."""
    try:
        from distributed import Client
    except ImportError as error:
        raise UserError(
            "--scheduler needs Dask. Install lesionflow with its extra [dask]."
        ) from error
    try:
        client = Client(scheduler(), timeout=10, set_as_default=False)  # type: ignore[no-untyped-call]
        client.wait_for_workers(1, _PATIENCE)
    except (OSError, ValueError) as error:
        raise UserError(
            f"No Dask scheduler with a worker answers at {scheduler()} ({error})."
        ) from error
    wanted = _outlook(folder)[1]
    for worker, found in client.run(_outlook, folder, on_error="return").items():
        if isinstance(found, OSError):  # it has just died, and the others will do its share
            continue
        if isinstance(found, BaseException) or found[1] != wanted:
            raise UserError(
                f"The worker {worker} lacks this lesionflow or its libraries' versions."
            )
        if not found[0]:
            raise UserError(f"The worker {worker} cannot see {folder}. Mount it at that path.")
    return client


def _on_worker(folder: Path, work: Callable[..., Result], *arguments: Any) -> Result:
    with _ONE_JOB, chdir(folder):
        return work(*arguments)


class Cluster(Executor):
    """Dask runs a job again elsewhere if its worker dies."""

    def __init__(self) -> None:
        self._folder = Path.cwd()
        client = connect(self._folder)
        self._executor, self.workers = client.get_executor(pure=False), len(client.nthreads())

    def submit(self, work: Callable[..., Result], /, *arguments: Any, **_: Any) -> Future[Result]:
        job = functools.partial(_on_worker, self._folder, work, *arguments)
        future: Future[Result] = self._executor.submit(job)
        return future

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        self._executor.shutdown(wait=False)


def _listed(work: Callable[[range], Iterable[Result]], rows: range) -> list[Result]:
    return list(work(rows))


def spread(work: Callable[[range], Iterable[Result]], count: int) -> Iterator[Result]:
    """`work(range(count))`, in order. A cluster does it in shards, of which a few are held."""
    if not scheduler():
        yield from work(range(count))
        return
    with Cluster() as cluster:
        size = min(math.ceil(count / (2 * max(cluster.workers, 1))) or 1, _LARGEST_SHARD)
        shards = (range(start, min(start + size, count)) for start in range(0, count, size))
        whole = functools.partial(_listed, work)
        for results in in_order(cluster, whole, shards, 2 * cluster.workers):
            yield from results
