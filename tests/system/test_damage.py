import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from ground import RECIPE, assert_recovers, holding, results, unrun

from lesionflow import Study, load_model
from lesionflow.study.objects import cached_files, locked_hashes
from servers import free_port
from support import command, runs, save, scan, started, tool, until

pytestmark = pytest.mark.usefixtures("team_prefect")


def halve(path):
    mode, content = path.stat().st_mode, path.read_bytes()
    path.chmod(0o600)
    path.write_bytes(content[: len(content) // 2])
    path.chmod(mode)


@pytest.mark.parametrize("name", ["dvc.lock", ".dvc/tmp/rwlock", "cohort/splits.csv.dvc"])
def test_a_truncated_lock_file(name, finished, clean):
    halve(finished.layout.root / name)
    assert_recovers(finished, clean)


@pytest.mark.parametrize("listing", [False, True])
def test_a_truncated_cache_entry(listing, finished, clean):
    root = finished.layout.root
    hashes = locked_hashes((root / "dvc.lock").read_bytes(), f"extract@{RECIPE}")
    for own, path in list(cached_files(root / ".dvc/cache/files/md5", hashes)):
        if own.endswith(".dir") == listing:
            halve(path)
    halve(finished.layout.cache / "cache.db")
    shutil.rmtree(finished.layout.recipe(RECIPE).extract)
    assert f"extract@{RECIPE}" in finished.status()
    assert_recovers(finished, clean)


def test_a_full_disk(home, clean, tmp_path):
    def mount(options):
        return subprocess.run(["mount", "-t", "tmpfs", "-o", options, "tmpfs", tmp_path]).returncode

    if mount("size=4000k"):
        pytest.skip("needs the right to mount a tmpfs")
    try:
        study = unrun(tmp_path / "study", home)
        for size in (4700, 6000, 7500, 200_000):
            done = command("-C", study.layout.root, "run")
            assert done.returncode
            assert "Traceback" not in done.stderr
            assert any(words in done.stderr for words in ("No space", "is full", "disk I/O"))
            mount(f"remount,size={size}k")
        assert_recovers(study, clean)
    finally:
        subprocess.run(["umount", "--lazy", tmp_path], check=True)


@pytest.mark.parametrize("what", ["param", "image"])
def test_an_edit_in_mid_run_is_not_taken_as_used(what, home, clean, tmp_path):
    own = shutil.copytree(home, tmp_path / "home")
    study, image = unrun(tmp_path / "study", own), own / "benign/secret0000.png"
    path, stage = (study.layout.params, "train") if what == "param" else (image, "merge")
    right = path.read_bytes()
    save(path, right.replace(b"C: 2.0", b"C: 0.001") if what == "param" else scan(77)[0])
    assert path.read_bytes() != right
    env, held = holding(stage, tmp_path)
    with started("-C", study.layout.root, "run", env=env) as run:
        until(held.is_symlink)
        path.write_bytes(right)
        held.unlink()
        run.wait()
    study.run()
    assert results(study) == clean


def test_two_runs_at_once(home, clean, tmp_path):
    study = unrun(tmp_path, home)
    with ThreadPoolExecutor() as pool:
        both = list(pool.map(lambda _: command("-C", tmp_path, "run"), range(2)))
    assert sorted(own.returncode for own in both) == [0, 2]
    assert_recovers(study, clean)


def test_the_tracking_server_down(finished, clean):
    env = os.environ | {"MLFLOW_TRACKING_URI": f"http://127.0.0.1:{free_port()}"}
    done = command("-C", finished.layout.root, "run", env=env, timeout=60)
    assert (done.returncode, "The results are saved" in done.stderr) == (2, True)
    assert_recovers(finished, clean)


def test_with_weights_cached_nothing_tries_to_connect_out(home, tmp_path, monkeypatch):
    """Every Python process reports each name that it looks up, and each address that it dials."""
    from lesionflow.methods.networks.pretrained import pretrained

    pretrained("resnet18.a1_in1k", None, 3, 32)
    log = tmp_path / "connections"
    hook = f"""import sys
def watch(event, arguments):
    if event in ("socket.connect", "socket.sendto", "socket.getaddrinfo", "socket.gethostbyname"):
        to = arguments[0] if "get" in event else arguments[1]
        print(to[0] if isinstance(to, tuple) else to, file=open({str(log)!r}, "a"))
sys.addaudithook(watch)"""
    folders = [save(tmp_path / "hook/sitecustomize.py", hook).parent, *sys.path]
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(map(str, folders)))
    monkeypatch.delenv("PREFECT_API_URL")
    sets = ["transform={near: {method: crop, size: 32}}"]
    sets += ["extract.deep={method: backbone, name: resnet18.a1_in1k, views: [near]}"]
    study = unrun(tmp_path / "study", home, sets=sets)
    study.retrain()
    assert command("predict", home, "--model", study.export(tmp_path / "bundle")).returncode == 0
    assert "127.0.0.1" in (met := set(log.read_text().split()))
    assert {own for own in met if not own.startswith("/")} <= {"127.0.0.1", "localhost", "::1"}


def test_clean_keeps_what_is_frozen_or_registered_and_a_version_can_be_rebuilt(
    finished, clean, home
):
    root, bundle = finished.layout.root, finished.layout.recipe(RECIPE).bundle
    first, frozen = runs(finished)[0].info.run_id, finished.freeze("paper")
    threshold = load_model(bundle).threshold
    finished.run(set={"select": [], "train.sensitivity": 0.5})
    params = finished.layout.params
    kept = params.read_text()
    params.write_text(kept.replace("near: crop", "near: whole"))
    tool(root, "dvc", "repro", f"transform@{RECIPE}")  # which nothing will refer to
    params.write_text(kept)
    finished.run()
    before = sorted(home.rglob("*"))
    freed = json.loads(command("-C", root, "clean", "--keep", 0, "--json").stdout)
    assert min(freed["dvc_cache"], freed["side_cache"]) > 0
    assert (finished.status(), sorted(home.rglob("*"))) == ({}, before)
    shutil.rmtree(frozen)
    tool(root, "dvc", "checkout", "frozen/paper.dvc")
    assert (frozen / f"results/{RECIPE}/predictions.csv").read_text() == clean[1]

    # As docs/operations.md has it.
    inputs = root / "mlruns" / first / "artifacts/inputs"
    for name, folder in (("params.yaml", ""), ("dvc.lock", ""), ("splits.csv.dvc", "cohort")):
        shutil.copyfile(inputs / name, root / folder / name)
    (root / "data/home").unlink()
    tool(root, "dvc", "checkout", "--force")
    shutil.rmtree(bundle)
    shutil.rmtree(root / ".dvc/cache/runs")
    tool(root, "dvc", "repro", "--force", "--single-item", "stamp", f"train@{RECIPE}")
    Study(root).run()
    assert (results(finished), load_model(bundle).threshold) == (clean, threshold)
