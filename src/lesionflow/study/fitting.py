"""Fitting once per fold and once on all of dev."""

import functools
import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_EXCEPTION, Executor, Future, ThreadPoolExecutor, wait
from contextlib import chdir, contextmanager
from pathlib import Path
from typing import TypeVar

import numpy as np

from lesionflow import cluster, hardware, progress
from lesionflow.arrays import Ints
from lesionflow.digests import digest, file_digest
from lesionflow.errors import UserError, counted
from lesionflow.methods.data import Training
from lesionflow.methods.journal import Journal
from lesionflow.methods.steps import Step
from lesionflow.study.cache import Cache
from lesionflow.study.code import code_of, users_code

Result = TypeVar("Result")
Report = Callable[[float], None]
"""Takes the share of one fit that is done."""

_TICKS = 1000


def check_trainable(labels: Ints, folds: Ints, classes: Sequence[str], track: str) -> None:
    """Every fold's model, and its calibration, must see every class."""
    needs = " with an outline" if track == "outlined" else ""
    if not len(labels):
        raise UserError(
            f"The study has no {' or '.join(classes)} image{needs}. results/cohort.csv says why "
            "each was left out. To give labels, `add` the source again with --table or --label."
        )
    for position, name in enumerate(classes):
        own = folds[(labels == position) & (folds >= 0)]
        if len(np.unique(own)) < 2:
            raise UserError(
                f"Training needs '{name}' images{needs} from at least two dev groups in different "
                f"folds, but dev has {counted(len(own), 'such image')} in "
                f"{counted(len(np.unique(own)), 'fold')}. results/cohort.csv gives each image's "
                "label and split, and the reason for any exclusion."
            )


def resumable(
    cache: Path, steps: Sequence[Step], training: Training, report: Report, *inputs: object
) -> Journal:
    """A journal whose checkpoints are in the side cache, under all that the fit depends on."""

    @functools.cache
    def store() -> Cache:
        batch, own = training.batch, [one for step in steps for one in step.with_parts()]
        arrays = sorted(batch.blocks.items()), sorted(batch.views.items())
        files = [Path(file) for step in own for file in step.files()]
        return Cache(cache).for_code(
            __name__,
            code_of(*(type(step).__module__ for step in own)),
            [step.model_dump(mode="json") for step in steps],
            [(users_code if file.suffix == ".py" else file_digest)(file) for file in files],
            [[(name, digest(array)) for name, array in named] for named in arrays],
            *(training.labels, training.classes, training.groups, training.synthetic),
            *(training.sources, hardware.device(), *inputs),
        )

    def load(name: str) -> bytes | None:
        stored = store().get(name)
        return None if stored is None else stored["checkpoint"].tobytes()

    def save(name: str, checkpoint: bytes) -> None:
        store().put(name, {"checkpoint": np.frombuffer(checkpoint, np.uint8)})

    return Journal(load, save, report)


def _reporter(board: Path, slot: int) -> Report:
    """Every fit writes its progress to one byte of a file, which threads and processes share."""

    def report(share: float) -> None:
        with board.open("r+b") as stream:
            stream.seek(slot)
            stream.write(bytes([round(255 * share)]))

    return report


def _alone(fit: Callable[[int, Report], Result], folder: Path, fold: int, report: Report) -> Result:
    import sklearn.linear_model  # noqa: F401  # loads the libraries to limit

    with chdir(folder), hardware.own_device(), hardware.libraries_on_one_thread():
        return fit(fold, report)


@contextmanager
def _workers(most: int, threadsafe: bool) -> Iterator[Executor]:
    if cluster.scheduler():
        with cluster.Cluster() as workers:
            yield workers
        return
    if threadsafe:
        import sklearn.linear_model  # noqa: F401  # loads the libraries to limit

        with hardware.libraries_on_one_thread(), ThreadPoolExecutor(hardware.jobs()) as threads:
            try:
                yield threads
            finally:
                threads.shutdown(cancel_futures=True)
        return
    import loky

    variables = {
        hardware.JOBS_VARIABLE: "1",
        hardware.DEVICE_VARIABLE: hardware.device(),
        **{f"{library}_NUM_THREADS": "1" for library in ("OMP", "MKL", "OPENBLAS")},
    }
    processes = loky.get_reusable_executor(
        min(hardware.training_jobs(), most),
        timeout=60,
        env=variables,
        initializer=hardware.end_with,
        initargs=(os.getpid(),),
    )
    try:
        yield processes
    except BaseException:
        processes.shutdown(kill_workers=True)
        raise


def _ticks(futures: list[Future[Result]], board: Path) -> Iterator[int]:
    """Counts up as the work is done, and raises the first fault."""
    shown, running = 0, set(futures)
    while running:
        done, running = wait(running, 0.3, FIRST_EXCEPTION)
        for future in done:
            future.result()
        shares = zip(futures, board.read_bytes(), strict=True)
        reached = int(_TICKS * np.mean([1 if own.done() else byte / 255 for own, byte in shares]))
        yield from range(shown, reached)
        shown = max(shown, reached)


def each_fold(
    fit: Callable[[int, Report], Result],
    folds: Sequence[int],
    label: str,
    *,
    threadsafe: bool = True,
) -> dict[int, Result]:
    """Folds run side by side, each on one thread, so results do not depend on the core count."""
    here = threadsafe and not cluster.scheduler()
    work = fit if here else functools.partial(_alone, fit, Path.cwd())
    shared = cluster.shared_folder()
    with (
        tempfile.TemporaryDirectory(dir=shared) as folder,
        _workers(len(folds), threadsafe) as workers,
    ):
        board = Path(folder, "progress")
        board.write_bytes(bytes(len(folds)))
        # The final fit is the longest, so it goes first.
        order = sorted(folds)
        futures = [workers.submit(work, fold, _reporter(board, n)) for n, fold in enumerate(order)]
        for _ in progress.track(_ticks(futures, board), _TICKS, label):
            pass
        return {fold: futures[order.index(fold)].result() for fold in folds}
