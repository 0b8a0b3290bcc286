"""The manual's commands and examples are run as they stand on the page."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support import command, save, started, tool, write_cases

CHECKOUT = Path(__file__).parents[1]
DOCS = CHECKOUT / "docs"
PAGES = [CHECKOUT / "README.md", CHECKOUT / "CHANGELOG.md", *sorted(DOCS.glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (DOCS / page).read_text(), re.M | re.S)


def test_the_tutorial_and_then_the_python_example(tmp_path, team_prefect):
    save(tmp_path / "docs/tutorial_data.py", (DOCS / "tutorial_data.py").read_bytes())
    folder, said = tmp_path, {}
    for line in "".join(blocks("tutorial.md", "sh")).splitlines():
        program, *words = shlex.split(line, comments=True)
        if program == "cd":
            folder /= words[0]
        elif program != "lesionflow":
            tool(folder, program, *words)
        elif line.endswith("# until Ctrl-C"):
            with started(*words, cwd=folder) as server:
                assert "http://127.0.0.1:" in server.stdout.readline()
                assert "Press Ctrl-C" in server.stdout.readline()
        else:
            done = command(*words, cwd=folder)
            assert done.returncode == 0, done.stderr
            assert not re.search(r"Warning|WARNING|INFO|Traceback", done.stderr)
            said[words[2 * (words[0] == "-C")]] = done.stdout
    assert "60 images: 36 benign, 24 malignant" in said["add"]
    assert "external: away *" in said["run"]
    assert said["status"] == "Everything is up to date.\n"
    assert said["predict"].count('"predicted"') == 60
    assert "unlike the training data" not in said["predict"]
    assert "is not promoted" in said["retrain"]
    assert "Age" in (folder / "study/results/report.html").read_text()
    printed = tool(folder, "python", "-c", *blocks("python.md", "python"))
    assert "Prediction(file='away/images/scan0200.png'" in printed
    assert "missing.png: No such file" in printed


def test_a_reader_an_extractor_and_a_model_each_take_one_new_module(tmp_path):
    package = shutil.copytree(CHECKOUT / "src/lesionflow", tmp_path / "site/lesionflow")
    for name in ("flows", "stages"):
        shutil.copytree(CHECKOUT / name, package / name)
    for code in blocks("extending.md", "python"):
        save(package / re.match(r"# src/lesionflow/(\S+)", code)[1], code)
    clinic = tmp_path / "clinic"
    rows = ["scan,patient,verdict"]
    for image in write_cases(clinic, range(30)).glob("*/*[0-9].png"):
        rows.append(f"{image.parent.name}/{image.name},{image.stem},{image.parent.name}")
    save(clinic / "clinic_index.csv", "\n".join(rows))
    script = """
from support import new_study, run_stages
study = new_study("study", clinic="clinic")
print(study.layout.params.read_text())
sets = ["extract={grey: histogram}", "train.model=nearest-mean"]
print(run_stages(study, "shape-linear", sets)["p_malignant"].nunique(), "scores")
"""
    path = os.pathsep.join(map(str, (package.parent, CHECKOUT / "tests")))
    done = subprocess.run(
        [sys.executable, "-c", script],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": path},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert "reader: my-clinic" in done.stdout
    assert "30 scores" in done.stdout


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", own.lower()).replace(" ", "-") for own in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    links = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text())
    targets = [(page.parent / file if file else page, anchor) for file, anchor in links]
    assert [file for file, _ in targets if not file.exists()] == []
    assert [own for file, own in targets if own and own not in anchors(file)] == []


def test_the_readme_lists_every_page():
    readme = (CHECKOUT / "README.md").read_text()
    assert [page.name for page in DOCS.glob("*.md") if f"docs/{page.name})" not in readme] == []


@pytest.mark.parametrize(
    ("typed", "offered"),
    [("sw", ["sweep"]), ("run --dev", ["--device"]), ("run shape-", ["shape-linear", "shape-svm"])],
)
def test_shell_completion(typed, offered):
    words = {"COMP_WORDS": f"lesionflow {typed}", "COMP_CWORD": str(len(typed.split()))}
    done = command(env=os.environ | words | {"_LESIONFLOW_COMPLETE": "complete_bash"})
    assert done.stdout.split() == offered
