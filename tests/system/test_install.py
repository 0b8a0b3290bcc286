"""Each kind of distribution, in a clean environment outside the checkout. Needs uv."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[2]
pytestmark = pytest.mark.skipif(not shutil.which("uv"), reason="needs uv on the PATH")


def call(*line, folder):
    env = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
    done = subprocess.run(line, cwd=folder, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done


@pytest.fixture(scope="module")
def distributions(tmp_path_factory):
    """Of the last commit."""
    home = tmp_path_factory.mktemp("distributions")
    call("git", "clone", CHECKOUT, "clone", folder=home)
    call(sys.executable, "-m", "build", "--outdir", "dist", "clone", folder=home)
    (wheel,), (sdist,) = home.glob("dist/*.whl"), home.glob("dist/*.tar.gz")
    return {"wheel": wheel, "sdist": sdist, "git": f"git+{(home / 'clone').as_uri()}"}


@pytest.mark.parametrize("version", ["3.11", "3.13"])
@pytest.mark.parametrize("kind", ["wheel", "sdist", "git"])
def test_it_runs_the_demo_and_a_real_study(kind, version, distributions, real_data, tmp_path):
    if not (python := shutil.which(f"python{version}")):
        pytest.skip(f"needs python{version} on the PATH")
    call("uv", "venv", "--python", python, "env", folder=tmp_path)
    install = "uv", "pip", "install", "--python", "env", "-c", CHECKOUT / "constraints.txt"
    call(*install, distributions[kind], folder=tmp_path)

    def lesionflow(*arguments):
        done = call(tmp_path / "env/bin/lesionflow", *arguments, "--json", folder=tmp_path)
        assert "Warning" not in done.stderr
        return json.loads(done.stdout)

    assert set(lesionflow("demo")["recipes"]) == {"fusion", "tiny-net"}
    lesionflow("init", "study")
    lesionflow("-C", "study", "add", breast := real_data / "breast-lesions-usg")
    assert (
        lesionflow("-C", "study", "run", "shape-svm")["recipes"]["shape-svm"]["headline"]["auc"]
        > 0.7
    )
    image = next(breast.rglob("case001.png"))
    mask = image.with_name("case001_tumor.png")
    assert lesionflow("-C", "study", "predict", image, "--mask", mask)[0]["probabilities"]
    for name in ("env", "demo"):  # gigabytes
        shutil.rmtree(tmp_path / name)
