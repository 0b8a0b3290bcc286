import gc
import json
import shutil
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from lesionflow.flows.cli import app
from scipy import special
from typer.testing import CliRunner

from lesionflow import Study, UserError
from lesionflow.cohort.findings import Findings
from lesionflow.evaluation.comparison.comparing import compare
from lesionflow.evaluation.comparison.entries import Entry
from lesionflow.evaluation.comparison.folds import corrected_t
from lesionflow.evaluation.comparison.result import Difference, Pair
from lesionflow.evaluation.intervals import Estimate
from lesionflow.evaluation.summary import Summary
from lesionflow.reporting import mlflow_store
from lesionflow.study.comparing import compare_in_study
from lesionflow.study.creation import TEMPLATES
from lesionflow.study.frames import write_csv
from lesionflow.study.storage import write_document

CLASSES = ("benign", "malignant")


@pytest.fixture(autouse=True)
def _quick_collections():
    """statsmodels collects garbage on every call, which is slow beside other tests' imports."""
    gc.freeze()
    yield
    gc.unfreeze()


def make_cohort():
    """60 dev groups in six folds, 20 test and 30 at each of two sites. Each has two images."""
    group = np.repeat(np.arange(140), 2)
    side = np.digitize(group, [60, 80, 110])
    label = np.array(CLASSES)[group % 2]
    return pd.DataFrame(
        {
            "source": np.array(["home", "home", "north", "south"])[side],
            "file": [f"{own}/secret{i % 220}.png" for i, own in enumerate(label)],
            "case_id": [f"c{i}" for i in range(280)],
            "label": label,
            "group": [f"g{own}" for own in group],
            "split": np.array(["dev", "test", "external", "external"])[side],
            "fold": [str(own // 10) if own < 60 else None for own in group],
        }
    )


COHORT = make_cohort()


def predictions(skill, seed):
    noise = np.random.default_rng(seed).normal(size=len(COHORT))
    score = special.expit(skill * ((COHORT["label"] == "malignant") - 0.5) + noise)
    return COHORT.assign(p_benign=1 - score, p_malignant=score)


GOOD, POOR = predictions(2.5, 0), predictions(0.3, 1)


def compared(cohort=COHORT, **frames):
    entries = [Entry(name, "automatic", rows) for name, rows in frames.items()]
    result = compare(entries, cohort, CLASSES, resamples=100)
    return result, {one.title: one for one in result.slices}


def test_only_shared_cases_count_whatever_their_order():
    result, slices = compared(poor=POOR[4:].sample(frac=1, random_state=0), good=GOOD[:-6])
    assert result.shared == 270
    assert {t: (s.n, s.scores["good"].lost, s.scores["poor"].lost) for t, s in slices.items()} == {
        "cross-validation": (116, 4, 0),
        "test": (40, 0, 0),
        "external: north": (60, 0, 0),
        "external: south": (54, 0, 6),
    }
    assert slices["test"].pairs[0].tests.keys() == {"delong", "bootstrap", "brier"}
    same, _ = compared(poor=POOR[4:-6], good=GOOD[4:-6])
    assert [one.pairs for one in same.slices] == [one.pairs for one in result.slices]

    def area(rows):
        positive = rows["label"] == "malignant"
        scores = rows["p_malignant"]
        return (scores[positive].to_numpy()[:, None] > scores[~positive].to_numpy()).mean()

    gaps = [
        area(POOR[4:][POOR["fold"][4:] == f]) - area(GOOD[4:][GOOD["fold"][4:] == f])
        for f in "012345"
    ]
    tests = slices["cross-validation"].pairs[0].tests
    assert tests["t"].p == pytest.approx(corrected_t(np.array(gaps), 6).p)
    assert tests["wilcoxon"].rank_biserial == -1
    assert result.finding[1].startswith("good has a higher AUC than poor, by 0.")


def test_the_finding_is_about_the_worst_site_and_owns_up_to_reversals():
    south = COHORT["source"] == "south"
    local = predictions(np.where(south, -2, 4), 2)
    result, _ = compared(local=local, steady=predictions(np.where(south, 1, 0), 3))
    assert result.headline == "external: south"
    assert "steady has the highest AUC" in result.finding[0]
    assert any(line.startswith("But on test, local has a higher") for line in result.finding)


def test_in_cross_validation_the_folds_must_bear_a_difference_out():
    dev = COHORT["split"] == "dev"
    uneven = predictions(np.where(COHORT["fold"].isin(list("0123")), 6, -2), 2)
    result, slices = compared(COHORT[dev], uneven=uneven[dev], poor=predictions(0, 1)[dev])
    assert slices["cross-validation"].pairs[0].tests["delong"].p < 0.05
    assert "cannot be told from poor" in result.finding[1] and "t-test" in result.finding[1]


@pytest.mark.parametrize("over_folds", [0.1, -0.1])
def test_two_significant_tests_must_favour_the_same_entry(over_folds):
    tests = {
        key: Difference(method=key, estimate=Estimate(value=gap), p_holm=0.01)
        for key, gap in {"delong": 0.1, "t": over_folds}.items()
    }
    assert Pair(first="a", second="b", tests=tests).differs() == (over_folds > 0)


def test_a_case_that_changed_sides_is_dropped_with_its_group():
    past = POOR.copy()
    past.loc[120, "split"], past.loc[130, "label"] = "dev", "benign"
    result, slices = compared(good=GOOD, past=past)
    assert (slices["test"].n, slices["test"].scores["good"].lost) == (38, 2)
    assert "2 images left out, as on another side" in result.notes[0]
    assert "1 image relabelled" in result.notes[1]
    assert slices["test"].pairs == compared(good=GOOD, past=POOR.drop([120, 121]))[1]["test"].pairs


def test_folds_are_tested_only_where_they_are_the_studys():
    renumbered = POOR.assign(fold="f" + POOR["fold"])
    other = POOR.assign(fold=POOR.index % 3)
    _, slices = compared(COHORT[:120], good=GOOD, renumbered=renumbered, other=other)
    dev = slices["cross-validation"]
    assert dev.pair("good", "renumbered").tests["t"].p < 0.05
    assert dev.pair("good", "other").tests["t"].p is None
    assert "other folds" in str(dev.ranking)


def test_identical_predictions_and_missing_classes_give_no_number():
    cohort = COHORT[(COHORT["split"] != "test") | (COHORT["label"] == "benign")]
    result, slices = compared(cohort, a=GOOD, b=GOOD, c=GOOD)
    tests = [test for one in result.slices for pair in one.pairs for test in pair.tests.values()]
    assert all(own.p is None and own.estimate.low is None and own.note for own in tests)
    assert str(slices["test"].scores["a"].auc) == "undefined"
    assert "undefined" in str(slices["cross-validation"].ranking)
    assert "a and b and c share the highest AUC" in result.finding[0]
    alone, _ = compared(cohort[cohort["split"] == "test"], good=GOOD, poor=POOR)
    assert "AUC is undefined" in alone.finding[0]
    lone, _ = compared(COHORT[120:126], good=GOOD, poor=POOR)
    assert all(own.p is None for own in lone.slices[0].pairs[0].tests.values())


def test_entries_that_cannot_be_compared():
    with pytest.raises(UserError, match=r"share no image \(a has 100, b has 180\)"):
        compared(a=GOOD[:100], b=POOR[100:])
    with pytest.raises(UserError, match="b predicts benign, malignant, normal, but"):
        compared(a=GOOD, b=POOR.assign(p_normal=0.0))


@pytest.fixture
def study(tmp_path, monkeypatch):
    """`old` was run on another cohort, and `idle` never."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(mlflow_store, "CONFIGURED_URI", None)
    recipe = {"mask": "given", "extract": {"shape": "shape-contrast"}, "train": {"model": "svm"}}
    recipes = dict.fromkeys(("good", "poor", "old", "idle"), recipe)
    params = {"format": 1, "sources": {}, "merge": {}, "report": {}, "recipes": recipes}
    Path("params.yaml").write_text(json.dumps(params))
    shutil.copy(TEMPLATES / "dvc.yaml", ".")
    study = Study()
    counts = dict.fromkeys(("pairs", "pairs_across_sources", "conflicts"), 0)
    findings = Findings(classes=CLASSES, cohort="now", sources=[], repairs=[], probes=[], **counts)
    write_document(study.layout.merge / "findings.json", findings)
    extra = [
        {"file": "=copy.png", "case_id": "x1", "split": "excluded", "in_task": True},
        {"file": "normal/1.png", "case_id": "x2", "split": "dev", "in_task": False},
    ]
    rows = [COHORT.assign(in_task=True), pd.DataFrame(extra).assign(source="home")]
    write_csv(study.layout.results / "cohort.csv", pd.concat(rows).eval("finding = label"))
    for name, rows in {"good": GOOD, "poor": POOR, "old": POOR}.items():
        summary = Summary(
            recipe=name,
            track="outlined" if name == "good" else "automatic",
            reduced=["epochs"] * (name == "poor"),
            data={"cohort": "then" if name == "old" else "now"},
            **{"classes": CLASSES, "threshold": 0.5, "ineligible": 0},
            **{"slices": [], "folds": {}, "params": {}},
        )
        write_document(study.layout.recipe(name).summary, summary)
        write_csv(study.layout.recipe(name).results / "predictions.csv", rows.assign(predicted="?"))
    return study


def test_the_command_and_its_files(study):
    name = "=$\\frac$<b>&.csv"
    predictions(1, 2)[["case_id", "p_malignant"]].to_csv(name, index=False)
    text = CliRunner().invoke(app, ["compare", "good", "poor", name, "-C", "."]).stdout
    assert "good has the highest AUC" in text and "test: 40 shared images in 20 groups" in text
    assert "automatic, reduced" in text and "The tracks differ" in text and "Kendall's W" in text
    out = study.layout.results / "compare"
    for figure in ("forest.svg", "critical-difference.svg"):
        assert f"{name} (unknown)" in "".join(ElementTree.parse(out / figure).getroot().itertext())
    for table in ("entries.csv", "ranks.csv"):
        assert set(pd.read_csv(out / table)["entry"]) == {"good", "poor", f"'{name}"}
    assert not any("secret" in own.read_text("utf-8") for own in out.iterdir())

    result = json.loads(CliRunner().invoke(app, ["compare", "--json"]).stdout)
    assert list(result["slices"][0]["scores"]) == ["good", "poor"]
    assert result["notes"][0] == "old has not been run on the current cohort, and is left out."
    table = pd.read_csv(out / "differences.csv")
    assert table["p"][0] == pytest.approx(result["slices"][0]["pairs"][0]["tests"]["delong"]["p"])
    left = {"entries.csv", "differences.csv", "finding.txt", "forest.svg"}
    assert {own.name for own in out.iterdir()} == left


def test_an_outside_table_as_a_spreadsheet_saves_it(study):
    rows = POOR[120:220].assign(file="C:\\scans\\" + POOR["file"].str.replace("/", "\\"))
    rows = rows.assign(label=rows["label"].str[0].str.upper())
    rows = rows[["source", "file", "label", "p_malignant"]].rename(columns=str.title)
    text = rows.to_csv(sep=";", decimal=",", index=False)
    Path("mine.csv").write_text(f"My model\n\n{text};=copy.png;;\nhome;1;;1e-120\n", "utf-16")
    result = compare_in_study(study.layout, ["poor", "mine.csv"])
    assert [one.n for one in result.slices] == [40, 60]
    assert all(one.scores["poor"].auc == one.scores["mine.csv"].auc for one in result.slices)
    assert "mine.csv: 2 images left out, as not in the study's cohort" in result.notes[0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("case_id,label,p_malignant\nc0,benign,.1\nc1,malignant,.2", "row 3: the label is 'malig"),
        ("file,p_malignant\nsecret0.png,.1", "row 2: 'secret0.png' fits 2 images"),
        ("file,p_malignant\nother.png,.1", "row 2: 'other.png' fits 0 images"),
        ("source,file,p_malignant\nhom,secret0.png,.1", "Did you mean 'home'"),
        ("case_id,file,p_malignant\nc1,secret0.png,.1", "not the image of case_id c1"),
        ("case_id,p_malignant\n7,.1", "row 2: '7' is no case_id"),
        ("case_id,p_malignant\nc0,.1\nc0,.1", "row 3: row 2 is about the same image"),
        ("case_id,p_malignant\nc0,nan", "row 2: p_malignant is 'nan'"),
        ("case_id,p_malignant\nc0,87", "row 2: p_malignant is '87'"),
        ("case_id,p_malignant\nc0,", "row 2: p_malignant is empty"),
        ("case_id,p_benign,p_malignant\nc0,.5,.1", "row 2: .* is 0.6, not 1"),
        ("case_id,split,p_malignant\nc0,train,.1", "row 2: the split is 'train'"),
        ("case_id,score\nc0,.1", "no column 'p_malignant'"),
        ("image,p_malignant\nc0,.1", "no column 'file' or 'case_id'"),
        ("case_id,p_malignant\n", "no rows"),
    ],
)
def test_mistakes_in_an_outside_table(study, text, message):
    Path("mine.csv").write_text(text)
    with pytest.raises(UserError, match=rf"mine\.csv.*{message}"):
        study.compare("good", Path("mine.csv"))


@pytest.mark.parametrize(
    ("what", "message"),
    [
        (["good"], "needs two entries, but has only good"),
        (["good", "good"], "Two entries are called 'good'"),
        (["good", "idle"], "Run `lesionflow run idle`"),
        (["good", "por"], "Did you mean 'poor'"),
        (["good", "absent.csv"], "no file absent.csv"),
    ],
)
def test_mistakes_in_what_is_named(study, what, message):
    with pytest.raises(UserError, match=message):
        study.compare(*what)
    assert not study.layout.mlflow_database.exists()


def test_past_runs_by_name_and_id(study, monkeypatch):
    from mlflow import MlflowClient

    # MLflow's file store, since making a database takes seconds.
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    monkeypatch.setattr(mlflow_store, "CONFIGURED_URI", Path("store").resolve().as_uri())
    client = MlflowClient(mlflow_store.CONFIGURED_URI)
    experiment = client.create_experiment(mlflow_store.EXPERIMENT)

    def log(name, rows):
        tags = {"track": "automatic", "reduced": "epochs"}
        run = client.create_run(experiment, run_name=name, tags=tags).info.run_id
        if rows is not None:
            client.log_text(run, rows.drop(columns="file").to_csv(index=False), "predictions.csv")
        client.set_terminated(run)
        return run

    log("may's", POOR.assign(split=POOR["split"].replace("test", "dev")))
    twins = [log("twin", GOOD), log("twin", None)]
    result = compare_in_study(study.layout, ["may's", twins[0]])
    assert "test" not in [one.title for one in result.slices]
    tracks = {name: own.track for name, own in result.slices[0].scores.items()}
    assert list(tracks.items()) == [("twin", "automatic, reduced"), ("may's", "automatic, reduced")]
    for what, message in [("twin", twins[1]), (twins[1], "no readable"), ("twim", "mean 'twin'")]:
        with pytest.raises(UserError, match=message):
            study.compare("good", what)
