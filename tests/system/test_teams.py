import base64
import contextlib
import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import httpx
import mlflow
import pytest
from ground import RECIPE, results, unrun

from lesionflow import Study
from servers import BIN, free_port, server
from small_recipes import small
from support import command, started, tool, until

pytestmark = pytest.mark.usefixtures("team_prefect")


@pytest.mark.skipif(not shutil.which("weed"), reason="needs SeaweedFS's `weed` on the PATH")
def test_a_clone_that_pulls_from_s3_recomputes_nothing(finished, clean, tmp_path, monkeypatch):
    s3fs = pytest.importorskip("s3fs")
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.setenv(name, "lesionflow")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    root, port = finished.layout.root, free_port()
    line = ["weed", "server", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", f"-dir={tmp_path}", "-s3"]
    line += [f"-s3.port={port}", "-master.volumeSizeLimitMB=64", "-volume.max=50"]
    for part in ("master", "volume", "filer", "s3"):
        line += [
            f"-{part}.port.grpc={free_port()}",
            *[f"-{part}.port={free_port()}"] * (part != "s3"),
        ]
    with server(*line, "-master.telemetry=false", port=port, cwd=tmp_path):
        s3fs.S3FileSystem(endpoint_url=(url := f"http://127.0.0.1:{port}")).mkdir("study")
        tool(root, "dvc", "remote", "add", "-d", "store", "s3://study/cache")
        tool(root, "dvc", "remote", "modify", "store", "endpointurl", url)
        tool(root, "git", "add", "--all")
        tool(root, "git", "-c", "user.name=t", "-c", "user.email=t@localhost", "commit", "-m", "x")
        tool(root, "dvc", "push")
        tool(tmp_path, "git", "clone", str(root), "clone")
        tool(tmp_path / "clone", "dvc", "pull")
    clone = Study(tmp_path / "clone")
    assert (clone.run()["ran"], results(clone)) == ([], clean)
    assert not (clone.layout.data / "home").exists()


@contextlib.contextmanager
def postgres():
    user = {"user": "nobody", "cwd": "/"} if os.geteuid() == 0 else {}  # it refuses to run as root
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o777)
        data, port = f"{folder}/data", free_port()
        subprocess.run(["initdb", "-U", "lab", data], check=True, capture_output=True, **user)
        with server(
            "postgres", "-D", data, "-h", "127.0.0.1", "-p", port, "-k", folder, port=port, **user
        ):
            yield f"postgresql+psycopg2://lab@127.0.0.1:{port}/postgres"


@pytest.mark.skipif(not shutil.which("initdb"), reason="needs PostgreSQL's programs on the PATH")
def test_mlflow_on_postgresql_and_a_prefect_server(
    finished, home, team_prefect, tmp_path, monkeypatch
):
    pytest.importorskip("psycopg2")
    port, other = free_port(), free_port()
    lean = {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false", "PATH": f"{BIN}:{os.environ['PATH']}"}
    with postgres() as store:
        line = [BIN / "mlflow", "server", "--backend-store-uri", store, "--workers", 1]
        line += ["--artifacts-destination", tmp_path / "artifacts", "--port", port]
        with server(*line, port=port, env=lean, cwd=tmp_path):
            monkeypatch.setenv("MLFLOW_TRACKING_URI", uri := f"http://127.0.0.1:{port}")
            gate = {"promotion": {"cases": 2, "sensitivity": 0}, "train.sensitivity": 0.8}
            finished.run(set=gate)
            assert [own["outcome"] for own in finished.retrain()] == ["promoted"]
            client = mlflow.MlflowClient(uri, uri)
            assert (
                len(client.search_runs([client.get_experiment_by_name("lesionflow").experiment_id]))
                == 1
            )
            exported = finished.export(tmp_path / "exported")
            image = home / "benign/secret0000.png"
            (own,) = json.loads(command("predict", image, "--model", exported, "--json").stdout)

            line = [BIN / "mlflow", "models", "serve", "-m", f"models:/{RECIPE}@champion"]
            with server(*line, "--env-manager", "local", "-p", other, port=other, env=lean):
                rows = [{"image": base64.b64encode(image.read_bytes()).decode()}]
                url = f"http://127.0.0.1:{other}/invocations"
                served = httpx.post(url, json={"dataframe_records": rows}, timeout=60).json()
    assert served["predictions"][0]["p_malignant"] == pytest.approx(
        own["probabilities"]["malignant"]
    )
    tasks = httpx.post(f"{team_prefect}/task_runs/filter", json={"sort": "END_TIME_DESC"}).json()
    assert f"train@{RECIPE}" in {task["name"] for task in tasks}


def test_dask_gives_the_local_results_with_a_worker_killed(home, tiny_weights, tmp_path):
    from distributed import Client, get_task_stream

    sets = [*small("fusion-auto", tiny_weights), "merge.splits.folds=3"]
    local, spread = (unrun(tmp_path / name, home, "fusion-auto", sets) for name in ("a", "b"))
    local.run()
    address = f"tcp://127.0.0.1:{(port := free_port())}"
    scheduler = BIN / "dask", "scheduler", "--host", "127.0.0.1", "--port", port, "--no-dashboard"
    worker = BIN / "dask", "worker", address, "--nthreads", 1, "--no-nanny", "--no-dashboard"
    worker += "--host", "127.0.0.1"
    with (
        server(*scheduler, "--dashboard-address", "127.0.0.1:0", port=port, cwd=tmp_path),
        server(*worker, "--name", "doomed", cwd=tmp_path) as doomed,
        server(*worker, cwd=tmp_path),
        Client(address) as client,
    ):
        client.wait_for_workers(2)
        (victim,) = (
            k for k, v in client.scheduler_info()["workers"].items() if v["name"] == "doomed"
        )
        with started("-C", spread.layout.root, "run", "--scheduler", address) as run:
            until(lambda: client.processing()[victim])
            doomed.kill()
            assert run.wait() == 0
        assert results(spread, "fusion-auto") == results(local, "fusion-auto")
        grid = {"train.model.C": [0.1, 1]}
        with get_task_stream(client) as stream:
            there = spread.sweep(grid=grid, scheduler=address)
        assert len(stream.data) == 6
    assert there["cells"] == local.sweep(grid=grid)["cells"]
