"""The Prefect flow: one task for each stale stage, and for each trial of a sweep."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from httpx import TransportError
from prefect import flow, get_client, task
from prefect.cache_policies import NO_CACHE

from ..errors import UserError
from .stage_process import StageFailed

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
    with get_client(sync_client=True) as client:
        if fault := client.api_healthcheck():
            raise UserError(f"Prefect's server does not answer ({fault}). Check PREFECT_API_URL.")


def run_flow(
    recipes: list[str],
    stale: Callable[[], Iterable[str]],
    reproduce: Callable[[str], None],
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
        with _unspoken(stage):
            reproduce(stage)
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
