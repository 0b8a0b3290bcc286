import contextlib
import os
import random
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from ground import RECIPE, assert_recovers, holding, marked, unrun

from lesionflow.study.recipe import RECIPE_STAGES
from support import until

STAGES = ["ingest@home", "merge", *(f"{kind}@{RECIPE}" for kind in RECIPE_STAGES), "report"]
MARK = f"KILLED_BY_{os.getpid()}"


def start(study, env=os.environ, line=("lesionflow.flows", "run")):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    return subprocess.Popen(
        [sys.executable, "-m", *line],
        cwd=study.layout.root,
        env=env | {MARK: "1", "PATH": path},
        start_new_session=True,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
    )


def kill(run, victim):
    """A process's id, or with a minus sign a group's."""
    with contextlib.suppress(ProcessLookupError):
        os.kill(victim, signal.SIGKILL)
    run.communicate(timeout=120)
    until(lambda: not marked(MARK), 10)


@pytest.mark.parametrize("victim", ["flow", "plain DVC", "stage"])
def test_a_kill_in_every_stage(victim, home, clean, team_prefect, tmp_path):
    study = unrun(tmp_path / "study", home)
    for position, stage in enumerate(STAGES):
        env, held = holding(stage, tmp_path)
        run = start(study, env, ("dvc", "repro")) if victim == "plain DVC" else start(study, env)
        until(held.is_symlink)
        kill(run, int(held.readlink().name) if victim == "stage" else run.pid)
        assert run.returncode
        if position % 4 == 1:
            assert list(study.status()) == STAGES[position:]
    assert_recovers(study, clean)


def test_being_told_to_end_with_prefects_server_is_quick_and_quiet(home, clean, tmp_path):
    env, held = holding("merge", tmp_path)
    run = start(study := unrun(tmp_path / "study", home), env)
    until(held.is_symlink)
    os.killpg(run.pid, signal.SIGTERM)
    assert len(run.communicate(timeout=15)[1]) < 200
    until(lambda: not marked(MARK), 10)
    assert_recovers(study, clean)


def test_fifty_kills_at_random_moments(home, clean, tmp_path):
    """Each run takes up what the last one left, until one finishes and the study is checked."""
    chance, kills, study = random.Random(0), 0, None
    while kills < 50 or study:
        study = study or unrun(Path(tempfile.mkdtemp(dir=tmp_path)), home)
        run = start(study)
        with contextlib.suppress(subprocess.TimeoutExpired):
            run.wait(chance.uniform(0, 14) if kills < 50 else None)
        if run.poll() is None:
            # The command, all of it, a stage, the process that forks them, or Prefect's server.
            others = [
                own.pid for own in marked(MARK) if "reaper" not in " ".join(own.info["cmdline"])
            ]
            kill(run, chance.choice([run.pid, -run.pid, *sorted(others)[-3:]]))
            kills += bool(run.returncode)
        else:
            assert run.returncode == 0, run.stderr.read()
            assert_recovers(study, clean)
            study = None
