"""One study through DVC, Prefect and MLflow for real. Each test leaves it up to date."""

import json
import os
import re
import shutil
import signal
import sqlite3
import subprocess
import sys
import time

import httpx
import mlflow
import pandas as pd
import psutil
import pytest
from playwright.sync_api import expect, sync_playwright

from lesionflow import Study, UserError, load_model
from lesionflow.reporting.mlflow_store import tracking_uri
from lesionflow.study.recipe import RECIPE_STAGES
from support import command, new_study, runs, save, scan, tool, write_cases

RECIPE = "shape-linear"
STAGES = [f"{kind}@{RECIPE}" for kind in RECIPE_STAGES]


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return write_cases(tmp_path_factory.mktemp("home"), range(40))


@pytest.fixture(scope="module")
def study(home, tmp_path_factory):
    study = new_study(tmp_path_factory.mktemp("workflow") / "é 50%20 study?", home=home)
    assert study.run(RECIPE)["ran"] == ["ingest@home", "merge", *STAGES, "report"]
    return study


def test_each_stage_was_a_prefect_task(study):
    database = sqlite3.connect(study.layout.private / "prefect/prefect.db")
    done = database.execute("SELECT name FROM task_run WHERE state_type = 'COMPLETED'")
    assert {name for (name,) in done} >= {"ingest@home", "merge", *STAGES, "report"}


def test_a_rerun_does_nothing_and_logs_nothing(study):
    before = len(runs(study))
    assert study.run()["ran"] == []
    assert study.status() == {}
    shutil.rmtree(study.layout.private / "logged")
    assert "Nothing was stale" in command("run", "-C", study.layout.root).stdout
    assert len(runs(study)) == before


def test_predict_gives_the_scored_row(study, home):
    row = study.predictions(RECIPE).query("split == 'test'").iloc[0]
    image = home / row["file"]
    mask = image.with_stem(f"{image.stem}_mask")
    done = command("-C", study.layout.root, "predict", image, "--mask", mask, "--json")
    (answer,) = json.loads(done.stdout)
    assert (answer["file"], answer["predicted"]) == (str(image), row["predicted"])
    assert answer["probabilities"]["malignant"] == pytest.approx(row["p_malignant"], abs=1e-9)
    assert len(json.loads(command("-C", study.layout.root, "predict", home, "--json").stdout)) >= 40


def test_a_train_param_reruns_train_validate_and_report(study, team_prefect):
    outcome = study.run(set={"train.sensitivity": 0.7})
    assert outcome["ran"] == [*STAGES[-2:], "report"]
    logged = runs(study)[0].data
    assert logged.params["train.sensitivity"] == "0.7"
    assert logged.metrics["test.auc"] == outcome["recipes"][RECIPE]["test"]["all"]["auc"]
    history = mlflow.MlflowClient(tracking_uri(study.layout)).get_metric_history
    assert len(history(runs(study)[0].info.run_id, "fold.auc")) == 5
    assert {"data.cohort", "code.hash"} <= set(logged.tags)
    assert "scored on test so far: 2." in study.layout.report.read_text()


def test_a_corrected_label_reruns_no_stage_that_reads_only_pixels(study, team_prefect):
    file = study.cohort().query("split == 'dev' and label == 'benign'")["file"].iloc[0]
    save(study.layout.overrides, f"file,action,label\n{file},relabel,malignant\n")
    assert study.status()["merge"] == ["cohort changed"]
    assert study.run()["ran"] == ["merge", STAGES[1], *STAGES[-3:], "report"]


def test_ten_new_images_and_one_corrected_mask_compute_eleven(study, home, team_prefect):
    write_cases(home, range(40, 50))
    save(home / "benign/secret0000_mask.png", scan(77)[1])
    assert "shape: computed 11 of 50" in command("-C", study.layout.root, "run").stderr
    assert study.status() == {}


def test_ctrl_c_is_quiet_and_leaves_nothing_behind(study):
    line = [sys.executable, "-m", "lesionflow.flows", "-C", study.layout.root, "run"]
    line += ["--set", "train.seed=5"]
    with subprocess.Popen(line, stderr=subprocess.PIPE, text=True, start_new_session=True) as run:
        assert run.stderr.readline().startswith("train@")
        time.sleep(1)
        family = psutil.Process(run.pid).children(recursive=True)
        os.killpg(run.pid, signal.SIGINT)
        assert len(run.stderr.read()) < 100
    assert run.returncode == 130
    assert not psutil.wait_procs(family, 5)[1]
    assert study.run()["ran"] == [STAGES[-1], "report"]


def test_plain_dvc_works_and_the_next_run_logs_its_result(study):
    root, before = study.layout.root, len(runs(study))
    tool(root, "git", "add", "--all")
    tool(root, "git", "-c", "user.name=t", "-c", "user.email=t@localhost", "commit", "-m", "x")
    tool(root, "git", "config", "user.name", "t")
    tool(root, "git", "config", "user.email", "t@localhost")
    edited = study.layout.overrides.read_text() + "secret0049,exclude\n"
    save(study.layout.overrides, edited)
    tool(root, "dvc", "exp", "run", "-S", f"recipes.{RECIPE}.train.model.C=0.1")
    assert study.layout.overrides.read_text() == edited
    assert "threshold" in tool(root, "dvc", "metrics", "diff")
    assert study.run()["ran"] == []
    assert len(runs(study)) == before + 1


def test_names_of_files_reach_neither_git_nor_the_stores_nor_the_report(study):
    layout = study.layout
    tool(layout.root, "git", "add", "--all")
    tracked = [layout.root / name for name in tool(layout.root, "git", "ls-files").splitlines()]
    assert {path.suffix for path in tracked} <= {
        "",
        ".dvc",
        ".json",
        ".lock",
        ".md",
        ".txt",
        ".yaml",
    }
    stores = [*layout.mlflow_artifacts.rglob("*.*"), *layout.private.glob("prefect/prefect.db*")]
    assert len(stores) > 5
    for path in [*tracked, *stores, layout.mlflow_database, layout.report]:
        assert not re.search(rb"secret\d{4}", path.read_bytes()), path
    assert not any(str(layout.root.parent) in path.read_text() for path in tracked)


def test_a_clone_that_pulls_needs_no_raw_data(study, tmp_path):
    root = study.layout.root
    tool(root, "dvc", "remote", "add", "-d", "store", str(tmp_path / "store"))
    tool(root, "git", "-c", "user.name=t", "-c", "user.email=t@localhost", "commit", "-am", "y")
    tool(root, "dvc", "push")
    tool(tmp_path, "git", "clone", str(root), "clone")
    with pytest.raises(UserError, match="dvc pull"):
        Study(tmp_path / "clone").run()
    tool(tmp_path / "clone", "dvc", "pull")
    outcome = Study(tmp_path / "clone").run()
    assert (outcome["ran"], outcome["recipes"]) == ([], study.run()["recipes"])


def test_a_moved_studys_registered_model_gives_the_scored_row(study, home, tmp_path, monkeypatch):
    moved = Study(shutil.copytree(study.layout.root, tmp_path / "é moved", symlinks=True))
    assert moved.run()["ran"] == []
    assert all(run.info.artifact_uri.startswith(moved.layout.root.as_uri()) for run in runs(moved))
    monkeypatch.setenv("MLFLOW_TRACKING_URI", tracking_uri(moved.layout))
    row = moved.predictions(RECIPE).query("split == 'test'").iloc[0]
    image = home / row["file"]
    files = {"image": image, "mask": image.with_stem(f"{image.stem}_mask")}
    served = mlflow.pyfunc.load_model(f"models:/{RECIPE}/latest").predict(
        pd.DataFrame({column: [path.read_bytes()] for column, path in files.items()})
    )
    assert served["p_malignant"][0] == pytest.approx(row["p_malignant"], abs=1e-9)


def test_calibrate_registers_a_version_and_leaves_the_study_up_to_date(study, tmp_path):
    done = study.calibrate(write_cases(tmp_path / "clinic", range(300, 316)))
    version = mlflow.MlflowClient(tracking_uri(study.layout)).get_model_version(
        RECIPE, done["version"]
    )
    assert version.tags == {"calibrated_for": "clinic"}
    assert (
        runs(study)[0].data.metrics["gains.brier.after.value"]
        == done["gains"]["brier"]["after"]["value"]
    )
    assert load_model(done["bundle"]).threshold == done["thresholds"][1]
    assert "calibrated" not in tool(study.layout.root, "git", "status", "--porcelain", "-uall")
    assert study.status() == {}


def test_a_sweep_is_nested_in_mlflow_and_resumes(study, team_prefect):
    params, before = study.layout.params.read_text(), len(runs(study))
    grid = {"train.model.C": [0.001, 1], "train.model.votes": [{}, {"=unknown": 2}]}
    for _ in range(2):
        with pytest.raises(UserError, match="names no block"):
            study.sweep(grid=grid)
    parent = next(own for own in runs(study) if "sweep" in own.data.tags)
    children = [own for own in runs(study) if own.data.tags.get("mlflow.parentRunId")]
    assert len(runs(study)) - before == 1 + len(children) == 3
    assert {own.data.tags["mlflow.parentRunId"] for own in children} == {parent.info.run_id}
    outcome = json.loads((study.layout.results / "sweeps/sweep/sweep.json").read_text())
    assert (outcome["fits"], outcome["computed"], len(outcome["failed"])) == (20, 0, 2)
    assert sorted(own.data.metrics["dev.auc"] for own in children) == pytest.approx(
        sorted(own["auc"]["value"] for own in outcome["cells"]), abs=1e-6
    )
    tasks = httpx.post(f"{team_prefect}/task_runs/filter").json()
    assert "cell 3, seed 5, repeat 0" in {own["name"] for own in tasks}
    assert (study.layout.params.read_text(), study.status()) == (params, {})


def test_frozen_results_outlast_a_run_which_leaves_the_explanation_out(study, team_prefect):
    assert study.explain(set={"sigmas": 0.3})[RECIPE]["latency_ms"] > 0
    frozen, table = study.freeze("paper"), study.predictions(RECIPE)
    ran = study.run(set={"train.model.C": 3})["ran"]
    assert (ran, "Under speckle" in study.layout.report.read_text()) == (
        [*STAGES[-2:], "report"],
        False,
    )
    assert "Under speckle" in (frozen / "results/report.html").read_text()
    kept = pd.read_csv(frozen / f"results/{RECIPE}/predictions.csv")["p_benign"]
    assert list(kept) == list(table["p_benign"]) != list(study.predictions(RECIPE)["p_benign"])
    assert "frozen/paper/" not in tool(study.layout.root, "git", "status", "--porcelain", "-uall")
    with pytest.raises(UserError, match="never overwritten"):
        study.freeze("paper")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "fuson"], "Did you mean 'fusion'"),
        (
            ["run", "fusion", "--set", "extract.close.weights=none.pt"],
            "none.pt, which does not exist",
        ),
        (["run", "--device", "gpu"], "Choices: auto, cpu, cuda, mps"),
        (["sweep", "--grid", "train.seed=1,-1"], "at train.seed=-1"),
        (["rollback"], "no earlier champion"),
        (["add", "nowhere"], "nowhere does not exist"),
        (["predict", "nowhere.png"], "nowhere.png does not exist"),
        (["predict", "HOME/benign/secret0002.png"], "Give it with --mask"),
        (["predict", "HOME/benign/secret0002.png", "--model", "."], "no bundle.json"),
        (["status", "-C", "HOME"], "is not a study"),
    ],
)
def test_mistakes_exit_with_2_and_change_nothing(study, home, arguments, message):
    before = study.layout.params.read_text()
    done = command("-C", study.layout.root, *(own.replace("HOME", str(home)) for own in arguments))
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr
    assert "Traceback" not in done.stderr
    assert study.layout.params.read_text() == before


def test_an_altered_bundle_is_refused(study, tmp_path):
    bundle = shutil.copytree(study.layout.recipe(RECIPE).bundle, tmp_path / "bundle")
    save(bundle / "state.safetensors", (bundle / "state.safetensors").read_bytes()[:-1] + b"?")
    with pytest.raises(UserError, match="altered"):
        load_model(bundle)


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on the PATH")
def test_both_uis_in_a_browser(study, tmp_path):
    for seed in (1, 2)[len(runs(study)) :]:
        study.run(set={"train.seed": seed})
    first, second = [run.info for run in runs(study) if "code.hash" in run.data.tags][:2]
    line = [sys.executable, "-m", "lesionflow.flows", "-C", study.layout.root, "ui"]
    with subprocess.Popen(line, stdout=subprocess.PIPE, text=True) as ui:
        try:
            mlflow_url = ui.stdout.readline().split()[1]
            _, prefect_url, _, password = ui.stdout.readline().split()
            servers = psutil.Process(ui.pid).children(recursive=True)
            sockets = [own for server in servers for own in server.net_connections()]
            assert {own.laddr.ip for own in sockets if own.status == "LISTEN"} == {"127.0.0.1"}
            with sync_playwright() as playwright:
                browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
                page = browser.new_page(viewport={"width": 1300, "height": 1500})
                page.route(re.compile(r"^https?://(?!127\.0\.0\.1)"), lambda route: route.abort())
                both = json.dumps([first.run_id, second.run_id])
                page.goto(
                    f'{mlflow_url}/#/compare-runs?runs={both}&experiments=["{first.experiment_id}"]'
                )
                for text in (first.run_name, second.run_name, "train.sensitivity"):
                    expect(page.get_by_text(text).first).to_be_visible(timeout=60_000)
                page.screenshot(path=tmp_path / "mlflow.png")
                assert page.request.post(f"{prefect_url}/api/flow_runs/filter").status == 401
                page.goto(f"{prefect_url}/runs")
                page.locator("input[type=password]").fill(password, timeout=60_000)
                page.keyboard.press("Enter")
                expect(page.get_by_text("lesionflow-run").first).to_be_visible(timeout=60_000)
                page.screenshot(path=tmp_path / "prefect.png")
        finally:
            ui.send_signal(signal.SIGINT)
    assert ui.returncode == 0
    assert not psutil.wait_procs(servers, 5)[1]


def test_pictures_stay_out_of_git_and_a_bundle_goes_into_a_linked_folder(study, home, tmp_path):
    save(tmp_path / "out/.gitignore", "mine")
    command("-C", study.layout.root, "predict", home / "benign", "--out", tmp_path / "out")
    assert (tmp_path / "out/.gitignore").read_text() == "mine\n*.outline.png\n*.heatmap.png\n"
    (tmp_path / "empty").mkdir()
    (tmp_path / "link").symlink_to(tmp_path / "empty")
    study.export(tmp_path / "link")
    assert load_model(tmp_path / "empty").name == RECIPE
