"""The flow that Prefect's cron starts. Its study is named in the environment, not in Prefect."""

import os
import sys
from subprocess import CalledProcessError

from prefect import flow, get_run_logger

from ..errors import UserError
from ..study.api import Study

STUDY_VARIABLE = "LESIONFLOW_STUDY"


@flow(name="lesionflow-retrain", persist_result=False)
def tick(recipes: list[str]) -> None:
    try:
        decisions = Study(os.environ[STUDY_VARIABLE]).retrain(*recipes)
    except (
        UserError,
        CalledProcessError,
    ) as error:  # it may name a file, so it goes only to the terminal
        print(f"Error: {error}", file=sys.stderr, flush=True)
        decisions = None
    if decisions is None:
        raise RuntimeError(
            "The champion is unchanged. `lesionflow schedule` has printed the cause."
        )
    for own in decisions:
        for line in (own["summary"], *(own["arrivals"] or {}).get("drift", ())):
            get_run_logger().info(line)
            print(line, flush=True)
