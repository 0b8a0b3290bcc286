"""Sweeps, without Prefect or MLflow. test_workflow.py runs the command."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import roc_auc_score

from lesionflow import UserError
from lesionflow.evaluation.comparison import ranking
from lesionflow.study.params_file import load_params
from lesionflow.study.samples import Samples
from lesionflow.sweeps import trials as running
from lesionflow.sweeps.cells import cells_of, trials_of
from lesionflow.sweeps.grid import request_for, sweep_presets
from small_recipes import small
from support import new_study, run_stages, save, scan, write_cases

RECIPE = "shape-linear"


@pytest.fixture(scope="module")
def study(shared_cache, tmp_path_factory):
    root = tmp_path_factory.mktemp("sweep")
    write_cases(root / "home", range(40))
    for seed in range(200, 212):
        save(root / f"home/normal/{seed}.png", np.roll(scan(seed)[0], 50, 1))
    save(root / "home/benign/copy.png", scan(0)[0] // 2 * 2)
    save(root / "home/benign/copy_mask.png", scan(0)[1])
    away = write_cases(root / "away", range(100, 106))
    study = new_study(root / "study", shared_cache, away, home=root / "home")
    run_stages(study, RECIPE, ["merge.splits.folds=3"])
    return study


def planned(study, what, *axes, sets=(), full=False, **counts):
    request = request_for(what and str(what), full=full).with_flags(axes, sets, None, **counts)
    return list(trials_of(cells_of(load_params(study.layout.params), request), request))


def predictions(study, trials, fresh=()):
    runner = running.Trials(study.layout, load_params(study.layout.params), fresh)
    chains = dict(enumerate(map(runner.keys, trials)))
    for position in running.in_sharing_order(chains):
        if not runner.is_done(chains[position][-1]):
            runner.run(trials[position], chains[position])
    runner.forget_work()
    return [runner.predictions(own[-1]).set_index("case_id") for own in chains.values()]


@pytest.fixture
def stages_run(monkeypatch):
    ran, run = [], running._run_stage
    monkeypatch.setattr(
        running, "_run_stage", lambda kind, *rest: (ran.append(kind), run(kind, *rest))
    )
    return ran


def test_a_cell_gives_what_run_gives_on_dev_and_scores_nothing_else(study):
    scored = study.layout.scored.read_text()
    same, other = predictions(study, planned(study, RECIPE, "train.model.C=2,0.001"))
    dev = study.predictions(RECIPE).query("split == 'dev'").set_index("case_id")
    assert list(same.index) == list(dev.index)
    assert same["p_malignant"].to_numpy() == pytest.approx(dev["p_malignant"], abs=1e-12)
    assert not np.allclose(other["p_malignant"], same["p_malignant"])
    assert study.layout.scored.read_text() == scored


def test_cells_share_upstream_work_and_a_finished_one_is_not_fitted_again(study, stages_run):
    axes = "train.model.C=0.3,0.4", "augment=[],[flip]"
    predictions(study, planned(study, RECIPE, *axes))
    assert [stages_run.count(kind) for kind in ("mask", "extract")] == [1, 2]
    stages_run.clear()
    predictions(study, planned(study, RECIPE, *axes))
    fresh = [f"{kind}@{RECIPE}" for kind in running.UPSTREAM]
    predictions(study, planned(study, RECIPE, "train.model.C=0.5,0.6"), fresh)
    assert stages_run == []


def test_an_interrupted_stage_is_done_again(study, monkeypatch):
    trials, write = planned(study, RECIPE, "train.model.C=0.7,0.8"), Samples.write

    def interrupted(samples):
        write(samples)
        (samples._paths.augment / "synthetic.parquet").write_bytes(b"PAR")
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Samples, "write", interrupted)
        predictions(study, trials)
    assert len(predictions(study, trials)) == 2


def test_repeats_and_other_folds_keep_groups_whole_and_test_out(study):
    tables = predictions(study, planned(study, RECIPE, "merge.splits.folds=3,4", repeats=2))
    dev = set(study.cohort().query("split == 'dev' and label != 'normal'")["case_id"])
    assert [own["fold"].nunique() for own in tables] == [3, 3, 4, 4]
    assert (tables[0]["fold"] != tables[1]["fold"]).mean() > 0.3
    for rows in tables:
        assert set(rows.index) == dev
        assert (rows.groupby("group")["fold"].nunique() == 1).all()
        assert (
            np.ptp(pd.crosstab(rows.drop_duplicates("group")["fold"], rows["label"]), 0).max() < 2
        )


def test_a_share_of_the_groups_is_stratified_and_nested(study):
    samples = Samples.read(study.layout.recipe(RECIPE))
    rows = samples.training(0)
    less, more = (samples.some_of(rows, share, 0) for share in (0.5, 0.8))
    assert set(less) < set(more) < set(rows)
    assert np.bincount(samples.labels[less]) == pytest.approx(
        np.bincount(samples.labels[rows]) / 2, abs=1.5
    )


@pytest.mark.parametrize("full", [False, True])
@pytest.mark.parametrize("preset", sweep_presets())
def test_every_presets_cells_are_valid_and_distinct(study, preset, full):
    cells = [own.cell for own in planned(study, preset, full=full, seeds=1, repeats=1)]
    assert len({(own.recipe.model_dump_json(), own.leak) for own in cells}) == len(cells)
    assert (len(cells) == 108) == (preset == "wavelet-grid")
    assert any(own.leak for own in cells) == (preset == "leak")
    assert {own.reduced for own in cells} == {not full and preset != "shape-features"}


@pytest.mark.parametrize(
    ("axes", "counts", "message"),
    [
        (["merge.splits.seed=0,1"], {}, "use --repeats"),
        (["sources.outside.external=true,false"], {}, "cannot vary"),
        (["train.model.c=1,2"], {}, "unknown key 'c'"),
        (["train.model.C=1,-1"], {}, "at train.model.C=-1"),
        (["train.model.C="], {}, "needs a list of values"),
        (["train.model.C=[1,2"], {}, "not valid YAML"),
        (["train.adapt=coral,none"], {}, "only dev"),
        (["leak=image-splits,none"], {}, "cannot vary"),
        (["train.model.C=1,2"], {"seeds": 1000, "repeats": 1000}, "the limit is 20,000"),
        ([], {}, "nothing to sweep"),
    ],
)
def test_a_mistake_is_named_before_anything_runs(study, axes, counts, message):
    with pytest.raises(UserError, match=message):
        planned(study, RECIPE, *axes, **counts)


def test_a_file_gives_the_same_cells_as_flags_and_cannot_leak(study, tmp_path):
    text = f"\ufeffrecipe: {RECIPE}\r\ngrid:\r\n  train.model.C: [1e-3, 1]\r\nseeds: 2\r\n"
    flags = planned(study, RECIPE, "train.model.C=[0.001, 1]", seeds=2)
    assert planned(study, save(tmp_path / "mine.yml", text)) == flags
    assert [own.recipe.train.seed for own in flags] == [0, 1, 0, 1]
    copy = save(tmp_path / "leak.yaml", "grid: {flaw: {image-splits: }, protocol: {leaky: }}")
    assert [own.cell.leak for own in planned(study, copy)] == [""]


def leak(study, flaw, recipe):
    """The sound and the leaky cell, on a small recipe."""
    request = request_for("leak", full=False)
    changes = request_for(None, full=False).with_flags([], recipe, None).grid.changes
    axes = request.grid.grid | {"flaw": {flaw: changes}}
    request = request.model_copy(update={"grid": request.grid.model_copy(update={"grid": axes})})
    trials = list(trials_of(cells_of(load_params(study.layout.params), request), request))
    assert ["LEAKY" in own.cell.kind and "LEAKY" in own.title for own in trials] == [False, True]
    return predictions(study, trials)


def test_the_leaks_put_copies_on_both_sides(study):
    sound, leaky = leak(study, "augment-then-split", [f"recipe={RECIPE}", "augment=[flip]"])
    assert len(leaky) == 2 * len(sound) == leaky["group"].nunique()
    assert (leaky["fold"].to_numpy()[: len(sound)] != leaky["fold"].to_numpy()[len(sound) :]).any()
    sound, leaky = leak(study, "image-splits", [f"recipe={RECIPE}"])
    assert list(leaky.index) == list(sound.index) == list(leaky["group"])


def test_empty_masks_hand_over_the_normal_class(study, tiny_weights):
    recipe = ["recipe=deep-stack", *small("deep-stack", tiny_weights)]
    recipe = [own.replace(", second: shape-contrast", "") for own in recipe]
    recipe += ["merge.task=three-class", "mask=none", "select=[joint-pca]", "train.model=svm"]
    _, leaky = leak(study, "empty-masks", recipe)
    assert roc_auc_score(leaky["label"] == "normal", leaky["p_normal"]) == 1


def simulated(number, levels, skill, rng, labels):
    def table(fold):
        p = 1 / (1 + np.exp(-skill * (labels - 0.5) - rng.normal(size=len(labels))))
        names = np.array(["a", "b"])
        cases = {"case_id": range(len(p)), "group": range(len(p)), "fold": fold}
        return pd.DataFrame(cases).assign(
            label=names[labels], predicted=names[1 * (p > 0.5)], p_a=1 - p, p_b=p
        )

    folds = np.arange(len(labels)) // 2 % 4, np.arange(len(labels)) // 8 % 4
    return ranking.Tried(number, "r", "t", levels, [[table(own), table(own)] for own in folds])


def test_the_ranking_agrees_with_scikit_learn_and_scipy():
    rng, labels = np.random.default_rng(0), np.arange(160) % 2
    grid = [(skill, other) for skill in (0.5, 2, 1) for other in range(6)]
    cells = [
        simulated(n, {"skill": str(s), "other": str(o)}, s, rng, labels)
        for n, (s, o) in enumerate(grid)
    ]

    def area(rows):
        return roc_auc_score(rows["label"] == "b", rows["p_b"])

    def by_fold(cell):
        each = [[[area(f) for _, f in t.groupby("fold")] for t in seeds] for seeds in cell.tables]
        return np.mean(each, 1).ravel()

    means = np.array([np.mean([area(t) for seeds in own.tables for t in seeds]) for own in cells])
    scores = ranking.ranked(cells)
    assert [own.auc.value for own in scores] == pytest.approx(sorted(means)[::-1], abs=1e-6)
    gaps = by_fold(cells[scores[0].number]) - by_fold(cells[scores[-1].number])
    t = gaps.mean() / np.sqrt(gaps.var(ddof=1) * (1 / 8 + 1 / 3))
    assert scores[-1].behind["t"].p == pytest.approx(2 * stats.t.sf(t, 7))
    skill, other = ranking.axes_of(cells, scores)
    assert [own.name for own in skill.levels] == ["2", "1", "0.5"]
    assert skill.ranking.p == pytest.approx(stats.friedmanchisquare(*means.reshape(3, 6)).pvalue)
    assert skill.levels[1].behind.p == pytest.approx(stats.wilcoxon(means[6:12], means[12:]).pvalue)
    assert other.ranking.p > 0.05
