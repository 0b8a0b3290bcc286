import gc
import itertools
import json
import shutil
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from lesionflow.flows.cli import app
from scipy import special, stats
from typer.testing import CliRunner

from lesionflow import Study, UserError
from lesionflow.cohort.findings import Findings
from lesionflow.evaluation.comparison.bootstrap import PairedBootstrap
from lesionflow.evaluation.comparison.comparing import compare
from lesionflow.evaluation.comparison.delong import delong
from lesionflow.evaluation.comparison.entries import Entry
from lesionflow.evaluation.comparison.folds import corrected_t, wilcoxon
from lesionflow.evaluation.comparison.friedman import friedman
from lesionflow.evaluation.comparison.holm import holm
from lesionflow.evaluation.comparison.result import Difference, Pair
from lesionflow.evaluation.intervals import Estimate
from lesionflow.evaluation.metrics import Outcomes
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


def outcomes(labels, scores, groups):
    shares = np.c_[1 - scores, scores] if scores.ndim == 1 else scores
    return Outcomes(labels, shares.argmax(1), shares, groups)


def two_readers(rng, groups, images, shifts):
    """Binormal scores of unit variance, correlated within groups and between the readers."""
    member = np.repeat(np.arange(groups), images)
    labels, common = member % 2, rng.normal(size=groups)[member]
    noises = (
        0.6 * common
        + 0.7 * rng.normal(size=groups)[member]
        + 0.15**0.5 * rng.normal(size=len(member))
        for _ in shifts
    )
    return [
        outcomes(labels, special.expit(shift * labels + noise), member)
        for shift, noise in zip(shifts, noises, strict=True)
    ]


def wins(own, which=1):
    """Every positive against every negative."""
    scores, positive = own.probabilities[:, which], own.labels == which
    return (np.sign(scores[positive, None] - scores[~positive]) + 1) / 2


def tied_and_mixed(groups):
    rng = np.random.default_rng(0)
    labels = rng.integers(0, 2, len(groups))
    draws = (special.expit(shift * labels + rng.normal(size=len(groups))) for shift in (1.5, 0.5))
    return [outcomes(labels, own.round(1), groups) for own in draws]


def test_delong_is_the_papers_covariance_matrix():
    pair = tied_and_mixed(np.arange(70))
    tables = [wins(own) for own in pair]
    positives, negatives = tables[0].shape
    covariance = np.cov([own.mean(1) for own in tables]) / positives
    covariance += np.cov([own.mean(0) for own in tables]) / negatives
    gap, error = tables[0].mean() - tables[1].mean(), np.sqrt([1, -1] @ covariance @ [1, -1])
    found = delong(*pair)
    assert found.method == "DeLong"
    assert found.p == pytest.approx(special.erfc(abs(gap) / error / 2**0.5))
    assert found.estimate.high == pytest.approx(gap + 1.959964 * error)


def test_clustered_delong_is_obuchowskis_sums():
    groups = np.random.default_rng(1).integers(0, 25, 70)
    pair = tied_and_mixed(groups)
    ids, positive = np.unique(groups), pair[0].labels == 1
    in_m, in_n = (ids[:, None] == groups[side] for side in (positive, ~positive))
    m, n, all_groups = in_m.sum(1), in_n.sum(1), len(ids)
    assert ((m > 0) & (n > 0)).any()

    def covariance(a, b):
        x, y = (
            [in_m @ own.mean(1) - m * own.mean(), in_n @ own.mean(0) - n * own.mean()]
            for own in (a, b)
        )
        s10 = (m > 0).sum() / ((m > 0).sum() - 1) / m.sum() * (x[0] @ y[0])
        s01 = (n > 0).sum() / ((n > 0).sum() - 1) / n.sum() * (x[1] @ y[1])
        s11 = all_groups / (all_groups - 1) * (x[0] @ y[1] + x[1] @ y[0])
        return s10 / m.sum() + s01 / n.sum() + s11 / (m.sum() * n.sum())

    a, b = map(wins, pair)
    error = np.sqrt(covariance(a, a) + covariance(b, b) - 2 * covariance(a, b))
    found = delong(*pair)
    assert found.method == "clustered DeLong"
    assert found.statistic == pytest.approx((a.mean() - b.mean()) / error)


def test_macro_delong_agrees_with_a_jackknife_of_groups():
    rng, groups = np.random.default_rng(2), np.repeat(np.arange(90), 2)
    labels = rng.choice(3, 90, p=[0.5, 0.3, 0.2])[groups]
    logits = (s * np.eye(3)[labels] + rng.normal(size=(90, 3))[groups] for s in (1.5, 0.7))
    pair = [outcomes(labels, special.softmax(own, 1), groups) for own in logits]

    def gap(rows):
        a, b = (np.mean([wins(own.take(rows), c).mean() for c in range(3)]) for own in pair)
        return a - b

    found = delong(*pair)
    error = np.std([gap(groups != left) for left in range(90)]) * 89**0.5
    assert found.estimate.value == pytest.approx(gap(groups >= 0))
    assert found.estimate.value / found.statistic == pytest.approx(error, rel=0.03)


@pytest.mark.parametrize("shifts", [(1, 1), (1.5, 0.8)], ids=["type I error", "coverage"])
def test_intervals_hold_the_truth_95_times_in_100(shifts):
    rng, truth = np.random.default_rng(3), -np.diff(stats.norm.cdf(np.divide(shifts, 2**0.5)))[0]
    missed = []
    for seed in range(150):
        pair = two_readers(rng, 60, 3, shifts)
        ungrouped = [outcomes(own.labels, own.probabilities, np.arange(180)) for own in pair]
        drawn = PairedBootstrap(pair, 100, seed).difference(0, 1, "auc")
        found = (delong(*pair), drawn, delong(*ungrouped))
        missed.append([not own.estimate.low < truth < own.estimate.high for own in found])
    clustered, bootstrap, naive = np.mean(missed, 0)
    assert 0.015 < clustered < 0.1 and 0.015 < bootstrap < 0.12 and naive > 0.13


def test_the_bootstrap_agrees_with_scipys_over_groups():
    pair = two_readers(np.random.default_rng(4), 40, 2, (1.5, 0.8))

    def gaps(chosen):
        rows = np.r_[2 * chosen, 2 * chosen + 1]
        a, b = (own.take(rows) for own in pair)
        brier = [np.mean((own.probabilities[:, 1] - own.labels) ** 2) for own in (a, b)]
        return np.array([wins(a).mean() - wins(b).mean(), brier[0] - brier[1]])

    theirs = stats.bootstrap([np.arange(40)], gaps, n_resamples=2000, method="percentile", rng=0)
    ours = PairedBootstrap(pair, 4000, 0)
    for i, metric in enumerate(("auc", "brier")):
        found, drawn = ours.difference(0, 1, metric), theirs.bootstrap_distribution[i]
        assert found.estimate.value == pytest.approx(gaps(np.arange(40))[i])
        ends = [end[i] for end in theirs.confidence_interval]
        assert [found.estimate.low, found.estimate.high] == pytest.approx(ends, abs=drawn.std() / 4)
        assert found.p == pytest.approx(2 * min((drawn < 0).mean(), (drawn > 0).mean()), abs=0.04)


def test_the_corrected_t_is_scipys_shrunk_by_the_overlap():
    gaps = np.array([0.02, 0.05, -0.01, 0.04, 0.03])
    plain, found = stats.ttest_1samp(gaps, 0), corrected_t(gaps, 5)
    assert found.statistic == pytest.approx(plain.statistic / 1.5)  # (1/5 + 1/4) / (1/5) is 1.5²
    assert found.p == pytest.approx(stats.f.sf(found.statistic**2, 1, 4))
    assert found.estimate.high - 0.026 == pytest.approx(
        1.5 * (plain.confidence_interval().high - 0.026)
    )


def test_the_corrected_t_keeps_its_level_when_folds_are_correlated():
    rng = np.random.default_rng(5)
    draws = 0.01 * (0.2**0.5 * rng.normal(size=(600, 1)) + 0.8**0.5 * rng.normal(size=(600, 5)))
    assert 0.03 < np.mean([corrected_t(own, 5).p < 0.05 for own in draws]) < 0.07
    assert (stats.ttest_1samp(draws, 0, axis=1).pvalue < 0.05).mean() > 0.1


def test_wilcoxon_counts_every_assignment_of_signs():
    gaps = np.array([0.3 - 0.2, -0.1, 0.25, 0, 0.4, 0.5, -0.05, 0.6])
    ranks = np.array([2.5, 2.5, 4, 5, 6, 1, 7])
    sums = np.array(list(itertools.product((-1, 1), repeat=7))) @ ranks
    found = wilcoxon(gaps)
    assert found.p == pytest.approx((abs(sums) >= 24.5 - 3.5).mean())
    assert found.rank_biserial == pytest.approx((24.5 - 3.5) / 28)


def test_wilcoxon_says_when_it_can_never_be_significant():
    few = wilcoxon(np.array([0.1, 0.2, 0.3, 0.4, 0.5, 0]))
    assert few.p is None and "5 untied folds" in few.note and few.rank_biserial == 1
    assert wilcoxon(np.arange(1, 7) / 10).p == 2 / 64


def test_holm_steps_down_and_passes_over_undefined_tests():
    family = [Difference(method="any", p=p) for p in (0.04, None, 0.01, 0.03)]
    assert [own.p_holm for own in holm(family)] == pytest.approx([0.06, None, 0.03, 0.06])


def test_friedman_kendall_and_the_critical_difference():
    areas = np.random.default_rng(6).random((4, 14)) + np.arange(4)[:, None] / 5
    totals = ((-areas).argsort(0).argsort(0) + 1).sum(1)
    found = friedman("abcd", areas)
    concordance = 12 * ((totals - totals.mean()) ** 2).sum() / (14**2 * (4**3 - 4))
    assert list(found.mean_ranks.values()) == pytest.approx(totals / 14)
    assert found.kendall_w == pytest.approx(concordance)
    assert found.p == pytest.approx(stats.chi2.sf(14 * 3 * concordance, 3))
    # Demšar's example has four classifiers on fourteen datasets.
    assert found.critical_difference == pytest.approx(1.25, abs=0.005)
    assert "never reach significance" in str(friedman("abc", areas[:3, :2]))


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
