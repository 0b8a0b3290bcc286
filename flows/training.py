"""The Prefect flow: one task for each stale stage, and for each trial of a sweep."""

import signal
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

from httpx import TransportError
from prefect import flow, get_client, task
from prefect.cache_policies import NO_CACHE

from ..errors import UserError
from ..study.layout import Layout
from ..study.storage import created_whole
from .prefect_settings import configured_server, prefect_database
from .stage_process import StageFailed, reproduce

RETRY_DELAYS = [2.0, 10.0]


def _is_passing(task: Any, task_run: Any, state: Any) -> bool:
    fault = state.result(raise_on_failure=False)
    return isinstance(fault, StageFailed) and fault.passing


@contextmanager
def _unspoken(name: str) -> Iterator[None]:
    """Keep a fault's message, and its traceback, from Prefect's store."""
    try:
        yield
    except StageFailed:
        raise
    except Exception as error:
        raise StageFailed(name, error) from None


def reach_server() -> None:
    """Start the embedded server, if one is needed, deaf to Ctrl-C.

    The terminal signals every process, and the server has to stay to record the interruption.
    """
    if sys.platform != "win32":
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        with get_client(sync_client=True) as client:
            fault = client.api_healthcheck()
    finally:
        if sys.platform != "win32":
            signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGINT})
    if fault:
        raise UserError(f"Prefect's server does not answer ({fault}). Check PREFECT_API_URL.")


def run_flow(
    layout: Layout,
    recipes: list[str],
    stale: Callable[[], Iterable[str]],
    name: str = "lesionflow-run",
    then: Callable[[], Iterable[tuple[str, Callable[[], None]]]] = tuple,
) -> list[str]:
    """Run the stages that `stale` yields, then the named tasks, and return the stages.

    Prefect is told only names: a path could identify a patient.
    """
    pending: dict[str, Callable[[], None]] = {}

    @task(
        task_run_name="{stage}",
        cache_policy=NO_CACHE,
        retries=len(RETRY_DELAYS),
        retry_delay_seconds=RETRY_DELAYS,
        retry_condition_fn=_is_passing,
    )
    def run_stage(stage: str) -> str:
        reproduce(layout, stage)
        return stage

    @task(task_run_name="{trial}", cache_policy=NO_CACHE)
    def run_trial(trial: str) -> None:
        with _unspoken(trial):
            pending.pop(trial)()

    @flow(name=name, persist_result=False)
    def run_study(recipes: list[str]) -> list[str]:
        with _unspoken("the flow"):
            ran = [run_stage(stage) for stage in stale()]
            for title, work in then():
                pending[title] = work
                try:
                    run_trial(title)
                except StageFailed as failure:
                    if not isinstance(failure.cause, UserError):
                        raise
        return ran

    with nullcontext() if configured_server() else created_whole(prefect_database(layout)):
        reach_server()
    try:
        return run_study(recipes)
    except StageFailed as failure:
        fault = failure.cause or failure
    except TransportError as error:
        fault = error
    if isinstance(fault, TransportError):
        raise UserError(f"Prefect's server stopped answering ({fault}). Run the command again.")
    raise fault
