import json
import shutil

import numpy as np
import pytest
from fastapi.testclient import TestClient
from playwright.sync_api import expect, sync_playwright

from lesionflow import load_model
from lesionflow.inference import service
from lesionflow.inference.service import Served, Shelf, create_app
from support import command, dicom, encoded, new_study, run_stages, save, scan, started, write_cases

PIXELS, MASK = scan(901, True)
IMAGE = ("images", ("scan.png", encoded(PIXELS)))
TOKEN = "a secret of some length"


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    """An automatic model, exported from a study that is then deleted."""
    root = tmp_path_factory.mktemp("service")
    study = new_study(root / "study", home=write_cases(root / "home", range(24)))
    run_stages(study, "shape-linear", ["mask=classical", "merge.splits.folds=2"])
    exported = study.export(root / "exported")
    shutil.rmtree(study.layout.root)
    return exported


def client_of(bundle, token=None):
    app = create_app(Shelf(Served(load_model(bundle), "v")), token=token)
    return TestClient(app, "http://127.0.0.1:8000")


def test_a_batch_gives_what_python_gives_and_names_the_unusable(bundle):
    files = [IMAGE, ("images", ("notes.txt", b"text")), ("images", ("1.dcm", dicom(PIXELS)))]
    png, text, other = client_of(bundle).post("/predict", files=files).json()
    expected = load_model(bundle).predict(encoded(PIXELS)).as_json()
    expected["probabilities"] = pytest.approx(expected["probabilities"], abs=1e-12)
    assert png == expected | {"file": "scan.png", "model": "shape-linear", "version": "v"}
    assert other["probabilities"] == png["probabilities"]
    assert "not a PNG" in text["error"]


def test_a_drawn_outline_overrules_the_models_own(bundle):
    square = [[20, 20], [60, 20], [60, 50], [20, 50]]
    post = client_of(bundle).post
    (own,) = post("/predict", files=[IMAGE]).json()
    (drawn,) = post("/predict", files=[IMAGE], data={"outline": json.dumps([square])}).json()
    assert sorted(drawn["outline"][0]) == sorted(square)
    assert drawn["probabilities"] != own["probabilities"]


@pytest.mark.parametrize(
    ("options", "status"),
    [
        ({"headers": {"host": "rebound.example:8000"}}, 400),
        ({"headers": {"origin": "http://127.0.0.1:9000"}}, 403),
        ({"headers": {"origin": "null"}}, 403),
        ({"headers": {"origin": "http://127.0.0.1:8000"}}, 200),
        ({"files": [("images", ("empty.png", b""))]}, 422),
        ({"files": [IMAGE] * 65}, 413),
        ({"files": [("images", ("large.png", bytes(3_000_000)))]}, 413),
        ({"data": {"outline": "[[[1, NaN]]]"}}, 422),
        ({"data": {"outline": "[[[1, 1], [1e300, 1], [2, 2]]]"}}, 422),
        ({"files": [IMAGE, IMAGE, ("masks", ("m.png", encoded(MASK)))]}, 422),
    ],
)
def test_guards(bundle, monkeypatch, options, status):
    monkeypatch.setattr(service, "MOST_BYTES", 2_000_000)
    assert client_of(bundle).post("/predict", **{"files": [IMAGE]} | options).status_code == status


def test_beyond_loopback_it_needs_a_token(bundle):
    done = command("serve", "--model", bundle, "--host", "0.0.0.0")
    assert (done.returncode, "LESIONFLOW_TOKEN" in done.stderr) == (2, True)
    client = client_of(bundle, TOKEN)
    for given, status in (("", 401), (f"Bearer {TOKEN}x", 401), (f"Bearer {TOKEN}", 200)):
        headers = {"authorization": given, "host": "server.example"}
        assert client.post("/predict", files=[IMAGE], headers=headers).status_code == status
    assert {"/predict", "/health"} <= set(client.get("/openapi.json").json()["paths"])


def test_an_upload_never_reaches_the_disk(bundle, monkeypatch):
    client = client_of(bundle)
    monkeypatch.setattr("tempfile.TemporaryFile", None)
    large = encoded(np.random.default_rng(0).integers(0, 256, (1200, 1500), np.uint8))
    shown = client.post("/preview", files={"image": large}).json()
    assert (len(large) > 2**20, shown["width"], shown["height"]) == (True, 1500, 1200)


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on the PATH")
def test_the_page_in_a_browser(bundle, tmp_path):
    p = load_model(bundle).predict(encoded(PIXELS)).probabilities["malignant"]
    with (
        started("serve", "--model", bundle, "--port", 0) as server,
        sync_playwright() as playwright,
    ):
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.goto(server.stdout.readline().strip())
        page.set_input_files("#file", save(tmp_path / "<img src=x>.png", "no image"))
        expect(page.get_by_role("alert")).to_contain_text(
            "<img src=x>.png: not a PNG", timeout=30_000
        )
        page.set_input_files("#file", save(tmp_path / "scan.dcm", dicom(PIXELS)))
        expect(page.locator("#probabilities")).to_contain_text(f"malignant{p:.1%}", timeout=30_000)
        expect(page.locator("polygon")).to_have_count(1)
        box = page.locator("#scan").bounding_box()
        x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
        page.mouse.move(x + 90, y)
        page.mouse.down()
        for angle in np.linspace(0, 2 * np.pi, 16):
            page.mouse.move(x + 90 * np.cos(angle), y + 50 * np.sin(angle))
        page.mouse.up()
        expect(page.locator("#probabilities")).to_be_empty()
        with page.expect_response("**/predict") as response:
            page.get_by_text("Predict with this outline").click()
        (answer,) = response.value.json()
        assert np.mean(answer["outline"][0], 0) == pytest.approx([56, 56], abs=3)
        expect(page.locator("#remark")).to_contain_text("your outline")
    assert server.returncode == 0
