import contextlib
import os
import random
import signal
import subprocess
import sys
import time

import psutil
import pytest
from ground import RECIPE, assert_recovers, marked, unrun

from lesionflow.study.recipe import RECIPE_STAGES
from support import until

STAGES = ["ingest@home", "merge", *(f"{kind}@{RECIPE}" for kind in RECIPE_STAGES), "report"]
MARK = f"KILLED_BY_{os.getpid()}"


def start(study):
    line = [sys.executable, "-m", "lesionflow.flows", "-C", study.layout.root, "run"]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(line, env=os.environ | {MARK: "1"}, start_new_session=True, **quiet)


def running(module):
    return next((own for own in marked(MARK) if module in " ".join(own.info["cmdline"][:3])), None)


def kill(run, victim):
    with contextlib.suppress(psutil.NoSuchProcess, ProcessLookupError):
        if victim == "all":
            os.killpg(run.pid, signal.SIGKILL)
        else:
            found = running({"flow": "nothing", "dvc": "-m dvc", "stage": ".stages."}[victim])
            (found or run).kill()
    said = run.communicate(timeout=120)[1]
    until(lambda: not marked(MARK), 10)
    return said


@pytest.mark.parametrize("victim", ["flow", "dvc", "stage"])
def test_a_kill_in_every_stage(victim, home, clean, team_prefect, tmp_path):
    study = unrun(tmp_path, home)
    for position, stage in enumerate(STAGES):
        run = start(study)
        until(lambda stage=stage: running(f"stages.{stage.partition('@')[0]}"), pause=0.05)
        time.sleep(0.2)
        kill(run, victim)
        assert run.returncode
        if position % 4 == 1:
            assert list(study.status()) == STAGES[position:]
    assert_recovers(study, clean)


def test_being_told_to_end_with_prefects_server_does_not_hang(home, clean, tmp_path):
    run = start(study := unrun(tmp_path, home))
    until(lambda: running("stages.merge"))
    os.killpg(run.pid, signal.SIGTERM)
    run.communicate(timeout=40)
    until(lambda: not marked(MARK), 10)
    assert_recovers(study, clean)


def test_fifty_kills_at_random_moments(home, clean, tmp_path):
    """Each run takes up what the last one left, until one finishes and the study is checked."""
    chance, kills, study = random.Random(0), 0, None
    while kills < 50 or study:
        study = study or unrun(tmp_path / str(kills), home)
        run = start(study)
        with contextlib.suppress(subprocess.TimeoutExpired):
            run.wait(chance.uniform(0, 22) if kills < 50 else None)
        if run.poll() is None:
            kill(run, chance.choice(["flow", "dvc", "stage", "all"]))
            kills += bool(run.returncode)
        else:
            assert run.returncode == 0, run.stderr.read()
            assert_recovers(study, clean)
            study = None
