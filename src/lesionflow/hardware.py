"""Where work runs. Neither the device nor the number of workers is a param."""

import itertools
import os
import shutil
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import TypeVar

from lesionflow.errors import UserError, suggest

DEVICE_VARIABLE = "LESIONFLOW_DEVICE"
JOBS_VARIABLE = "LESIONFLOW_JOBS"
DEVICES = ("auto", "cpu", "cuda", "mps")
ALONE = ContextVar("alone", default=False)
"""Whether this thread has one image to work on, and the machine to itself."""

Item = TypeVar("Item")
Result = TypeVar("Result")


def jobs() -> int:
    """The number of workers: the user's choice, or every core that this process may use."""
    chosen = os.environ.get(JOBS_VARIABLE)
    if not chosen:
        return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    if not chosen.isdecimal() or int(chosen) < 1:
        raise UserError(f"{JOBS_VARIABLE} is '{chosen}'. Set it to a whole number from 1.")
    return int(chosen)


def device() -> str:
    """'cpu', 'cuda' or 'mps'."""
    chosen = os.environ.get(DEVICE_VARIABLE) or "auto"
    if chosen not in DEVICES:
        raise UserError(f"Unknown device '{chosen}'. {suggest(chosen, DEVICES)}")
    # Importing torch takes seconds, so it is asked only where a GPU is possible.
    possible = sys.platform == "darwin" or shutil.which("nvidia-smi")
    if chosen == "cpu" or (chosen == "auto" and not possible):
        return "cpu"
    import torch

    present = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available()}
    if chosen == "auto":
        return next((name for name, found in present.items() if found), "cpu")
    if not present[chosen]:
        raise UserError(f"torch finds no {chosen} device on this machine. Use --device cpu.")
    return chosen


def in_order(
    pool: Executor, work: Callable[[Item], Result], items: Iterable[Item], held: int
) -> Iterator[Result]:
    """Results in the items' order. Unlike Executor.map, holds only a few of them at a time."""
    pending: deque[Future[Result]] = deque()
    for item in items:
        pending.append(pool.submit(work, item))
        if len(pending) > held:
            yield pending.popleft().result()
    while pending:
        yield pending.popleft().result()


def in_threads(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    workers = jobs()
    with ThreadPoolExecutor(workers) as pool:
        yield from in_order(pool, work, items, 3 * workers)


def in_batches(
    items: Iterable[Item], size_of: Callable[[Item], int], most: int, longest: int = 64
) -> Iterator[list[Item]]:
    """A batch ends at `longest` items, or once their sizes add up to over `most`."""
    batch: list[Item] = []
    size = 0
    for item in items:
        batch.append(item)
        size += size_of(item)
        if len(batch) == longest or size > most:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


@contextmanager
def libraries_on_one_thread() -> Iterator[None]:
    """For work that has threads of its own. It is quicker, and no sum depends on the core count.

    The limit reaches only libraries that are already loaded.
    """
    import cv2
    from threadpoolctl import threadpool_limits

    before = cv2.getNumThreads()
    cv2.setNumThreads(1)
    try:
        with threadpool_limits(1):
            yield
    finally:
        cv2.setNumThreads(before)


def training_jobs() -> int:
    """How many networks are trained at once: one for each core, or for each GPU."""
    if device() != "cuda":
        return jobs() if device() == "cpu" else 1
    import torch

    return min(jobs(), torch.cuda.device_count())


@contextmanager
def first_free(locks: Sequence[Path]) -> Iterator[int]:
    """Wait until one of the locks is free, hold it, and give its position."""
    from filelock import FileLock, Timeout

    for position, path in itertools.cycle(enumerate(locks)):
        try:
            held = FileLock(path).acquire(timeout=0.2)
        except Timeout:
            continue
        with held:
            yield position
        return


@contextmanager
def own_device() -> Iterator[None]:
    """Work on a GPU that none of this user's other training jobs, in any study, is using."""
    if device() != "cuda":
        yield
        return
    import torch

    cards = map(torch.cuda.get_device_properties, range(torch.cuda.device_count()))
    locks = [Path.home() / ".cache" / "lesionflow" / f"gpu-{card.uuid}.lock" for card in cards]
    with first_free(locks) as card, torch.cuda.device(card):
        try:
            yield
        finally:
            torch.cuda.empty_cache()


def end_with(parent: int) -> None:
    """Make this worker end when its parent does, even if that is killed outright."""
    import psutil

    def watch() -> None:
        with suppress(psutil.NoSuchProcess):
            process = psutil.Process(parent)
            while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
