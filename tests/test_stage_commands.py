"""How `run` starts a stage's command for DVC: forked, or in a shell."""

import json
import os

import pytest
from lesionflow.flows.pipeline import Pipeline
from lesionflow.flows.running import Prepared

from lesionflow import UserError
from lesionflow.study.params_file import load_params
from lesionflow.study.stamps import write_stamps
from support import command, new_study, save, write_cases


@pytest.fixture
def layout(tmp_path):
    return new_study(tmp_path / "study", home=write_cases(tmp_path / "home", range(20))).layout


def test_dvc_hands_over_the_command_and_records_only_a_success(layout):
    write_stamps(layout, load_params(layout.params))
    save(layout.ingest / ".DS_Store", "left by a file browser")
    pipeline = Prepared(layout, load_params(layout.params), []).pipeline
    stage, given = "ingest@home", []

    def work(command):
        given.append(command)
        if len(given) == 2:
            raise UserError("mistake")
        save(layout.ingest / "home/out", str(len(given)))

    pipeline.reproduce(stage, work)
    assert given[0][:2] == ("python -m lesionflow.stages.ingest home", layout.root)
    assert Pipeline(layout).stale([stage]) == {}
    save(layout.stamps / f"{stage}.json", "new data")
    with pytest.raises(UserError, match="mistake"):
        pipeline.reproduce(stage, work)
    pipeline.reproduce(stage, work)  # which must not restore the old data's output
    assert ((layout.ingest / "home/out").read_text(), pipeline.stale([stage])) == ("3", {})


def test_an_edited_command_gets_dvcs_shell_and_variables(layout, team_prefect):
    pipeline = layout.root / "dvc.yaml"
    edited = 'cmd: echo "$DVC_STAGE" > seen && python -m lesionflow.stages.merge && exit 7'
    save(pipeline, pipeline.read_text().replace("cmd: python -m lesionflow.stages.merge", edited))
    done = command("-C", layout.root, "run", "shape-linear")
    assert (done.returncode, "merge failed with code 7" in done.stderr) == (1, True)
    assert (layout.root / "seen").read_text() == "merge\n"


def test_stages_that_cannot_be_forked_get_a_shell_as_on_other_systems(layout, team_prefect):
    (long := layout.root.parent / ("x" * 120)).mkdir()  # too long a path for a socket
    env = os.environ | {"TMPDIR": str(long)}
    done = command("-C", layout.root, "run", "shape-linear", "--json", env=env)
    assert len(json.loads(done.stdout)["ran"]) == 10
