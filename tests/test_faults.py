import errno
import subprocess
import sys
import textwrap

import pytest
from lesionflow.stages._runner import run_stage

from lesionflow import UserError, progress
from lesionflow.study.locking import locked
from lesionflow.study.params_file import load_params
from lesionflow.study.stamps import write_stamps
from support import new_study, save, write_cases


@pytest.fixture
def layout(tmp_path, monkeypatch):
    """A study in which the stage ingest@home is about to run."""
    layout = new_study(tmp_path / "study", home=write_cases(tmp_path / "home", [0])).layout
    write_stamps(layout, load_params(layout.params))
    monkeypatch.chdir(layout.root)
    monkeypatch.setattr(sys, "argv", ["ingest", "home"])
    monkeypatch.setenv(progress.RELAY_VARIABLE, "1")
    return layout


def test_an_image_edited_in_mid_stage_fails_the_stage(layout, capsys):
    run_stage("ingest", lambda *_: None)
    with pytest.raises(SystemExit):
        run_stage("ingest", lambda *_: save(layout.data / "home/benign/secret0000.png", b"new"))
    assert "changed while it ran" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("fault", "passing"),
    [
        (OSError(errno.ESTALE, "stale handle"), "true"),
        (ConnectionResetError(), "true"),
        (OSError(errno.ENOSPC, "disk full"), "false"),
        (UserError("mistake"), "false"),
    ],
)
def test_a_stage_says_whether_its_fault_may_pass(layout, fault, passing, capsys):
    def fail(*_):
        raise fault

    with pytest.raises(SystemExit):
        run_stage("ingest", fail)
    assert f'"passing": {passing}' in capsys.readouterr().err


def test_the_flow_retries_only_passing_faults(layout):
    script = """
        from pathlib import Path
        from lesionflow import UserError
        from lesionflow.flows.startup import start_helpers
        from lesionflow.study.layout import Layout
        start_helpers(Layout(Path())).wait()
        from lesionflow.flows import training

        tries = []
        def reproduce(stage):
            tries.append(stage)
            if tries.count(stage) == 1:
                raise training.StageFailed(stage, UserError("cause"), passing=stage == "flaky")
        training.RETRY_DELAYS = [0.1, 0.1]
        try:
            training.run_flow([], lambda: ["flaky", "wrong", "never"], reproduce)
        except UserError as error:
            print(*tries, error)
    """
    done = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(script)], capture_output=True, text=True
    )
    assert (done.stdout, done.stderr) == ("flaky flaky wrong cause\n", "")


@pytest.mark.parametrize(
    ("parent", "child"),
    [
        ("from lesionflow.flows.reaper import adopt_children; adopt_children()", "wait()"),
        ("", "from lesionflow.stages._runner import run_stage; run_stage('stamp', wait)"),
    ],
    ids=["any child of a command", "a stage of plain DVC"],
)
def test_a_child_ends_when_its_parent_is_killed(layout, parent, child):
    wait = "import os, time; wait = lambda *_: (print(os.getpid(), flush=True), time.sleep(60))"
    start = (
        f"import subprocess, sys; subprocess.run([sys.executable, '-c', {f'{wait}; {child}'!r}])"
    )
    script = save(layout.root / "bin/dvc", f"{parent}\n{start}")
    with subprocess.Popen([sys.executable, script], stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout.readline().strip().isdecimal()
        process.kill()
        process.communicate(timeout=20)  # which waits for all who hold the pipe


def test_a_second_command_is_turned_away(layout):
    with (
        locked(layout),
        pytest.raises(UserError, match="Another lesionflow command"),
        locked(layout),
    ):
        pass
