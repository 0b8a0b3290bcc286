"""The honesty rules, over every built-in recipe."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from lesionflow import UserError, load_model
from lesionflow.methods.data import Batch
from lesionflow.methods.models.late_fusion import LateFusion
from lesionflow.study.recipe import built_in_recipes
from lesionflow.study.samples import FINAL, Samples
from small_recipes import small
from support import new_study, run_stages, save, scan, write_cases

OPTIONS = ["augment=[flip]", "select=[standardise, pca]", "train.resample=smote"]
CASES = {name: (name, []) for name in built_in_recipes()} | {"options": ("shape-linear", OPTIONS)}
CASES |= {mask: ("shape-linear", [f"mask={mask}"]) for mask in ("none", "classical")}


@pytest.fixture(scope="module")
def sites(tmp_path_factory):
    root = tmp_path_factory.mktemp("sites")
    write_cases(root / "home", [*range(36), 40, 42, 44, 46])
    write_cases(root / "away", range(100, 110))
    (root / "home/benign/secret0000_mask.png").unlink()
    return root


@pytest.fixture(scope="module", params=CASES)
def trained(request, sites, shared_cache, tiny_weights, tmp_path_factory):
    recipe, sets = CASES[request.param]
    sets, root = sets + small(recipe, tiny_weights), tmp_path_factory.mktemp("study")
    study = new_study(root, shared_cache, sites / "away", home=sites / "home")
    return study, recipe, sets, run_stages(study, recipe, sets)


def fitted(study, recipe):
    bundle = study.layout.recipe(recipe).bundle
    return [(bundle / name).read_bytes() for name in ("bundle.json", "state.safetensors")]


def test_every_eligible_image_is_scored_once(trained):
    study, recipe, _, predictions = trained
    cohort, outlined = study.cohort(), study.model(recipe).outlined
    eligible = cohort[cohort["outlined"] | (not outlined)]
    assert len(eligible) == 50 - outlined
    columns = ["source", "file", "label", "group", "split"]
    assert predictions[columns].to_numpy().tolist() == eligible[columns].to_numpy().tolist()
    assert np.allclose(predictions[["p_benign", "p_malignant"]].sum(axis=1), 1)
    listed = pd.read_csv(study.layout.results / recipe / "ineligible.csv")
    assert list(listed["file"]) == ["benign/secret0000.png"] * outlined


def test_no_fold_trains_on_a_group_that_it_scores(trained):
    study, recipe, _, _ = trained
    samples = Samples.read(study.layout.recipe(recipe))
    parents = [[row] for row in range(len(samples.cases))]
    for own in samples.synthetic["parents"]:
        parents.append([row for parent in own for row in parents[parent]])
    for fold in [*samples.folds(), FINAL]:
        seen = samples.cases.iloc[np.concatenate([parents[row] for row in samples.training(fold)])]
        assert set(seen["split"]) == {"dev"}
        assert not set(seen["group"]) & set(samples.cases["group"].iloc[samples.scored(fold)])


def test_no_inner_fold_trains_on_a_group_that_it_holds_out(trained):
    study, recipe, _, _ = trained
    samples = Samples.read(study.layout.recipe(recipe))
    rows, groups = samples.training(FINAL), samples.cases["group"].to_numpy()
    splits = samples.as_training(rows, Batch({}, {})).inner_folds(5, 0)
    for fitted, held_out in splits:
        seen = np.concatenate([samples.origins[row] for row in rows[fitted]])
        assert not set(groups[seen]) & set(groups[rows[held_out]])
    scored = np.concatenate([rows[held_out] for _, held_out in splits])
    assert sorted(scored) == list(np.flatnonzero(samples.cases["split"] == "dev"))


def test_held_out_rows_change_nothing_that_was_fitted(trained, sites, shared_cache, tmp_path):
    study, recipe, sets, before = trained
    shutil.copytree(sites, tmp_path / "sites")
    held_out = study.cohort().query("split != 'dev'")
    for seed, row in enumerate(held_out.itertuples(), 500):
        path = tmp_path / "sites" / {"home": "home", "outside": "away"}[row.source] / row.file
        pixels, mask = scan(seed)
        save(path, pixels)
        save(path.with_stem(f"{path.stem}_mask"), mask)
    twin = new_study(
        tmp_path / "twin", shared_cache, tmp_path / "sites/away", home=tmp_path / "sites/home"
    )
    shutil.copyfile(study.layout.ledger, twin.layout.ledger)
    swapped = held_out["label"].map({"benign": "malignant", "malignant": "benign"})
    overrides = held_out[["source", "file"]].assign(action="relabel", label=swapped)
    overrides.to_csv(twin.layout.overrides, index=False)
    after = run_stages(twin, recipe, sets)
    assert fitted(twin, recipe) == fitted(study, recipe)
    dev = [rows.query("split == 'dev'").reset_index(drop=True) for rows in (before, after)]
    pd.testing.assert_frame_equal(*dev)
    external = [
        rows.query("split == 'external'")["p_benign"].to_numpy() for rows in (before, after)
    ]
    assert not np.allclose(*external)


def test_a_fresh_study_on_one_core_gives_the_same_files(trained, sites, tmp_path, monkeypatch):
    study, recipe, sets, _ = trained
    monkeypatch.setenv("LESIONFLOW_JOBS", "1")
    twin = new_study(tmp_path, None, sites / "away", home=sites / "home")
    run_stages(twin, recipe, sets)
    for name in ("cohort.csv", f"{recipe}/predictions.csv", f"{recipe}/metrics.json"):
        text = (twin.layout.results / name).read_text()
        assert text == (study.layout.results / name).read_text()
        assert str(tmp_path) not in text
    assert fitted(twin, recipe) == fitted(study, recipe)


def test_a_copied_bundle_predicts_the_scored_rows(trained, sites, tmp_path):
    study, recipe, _, predictions = trained
    shutil.copytree(study.layout.recipe(recipe).bundle, tmp_path / "bundle")
    assert {path.suffix for path in tmp_path.glob("bundle/*")} <= {".json", ".safetensors", ".onnx"}
    model = load_model(tmp_path / "bundle")
    for row in predictions.query(
        "split == 'test' and file != 'benign/secret0000.png'"
    ).itertuples():
        image = sites / "home" / row.file
        answer = model.predict(image, image.with_stem(f"{image.stem}_mask"))
        assert answer.probabilities["malignant"] == pytest.approx(row.p_malignant, abs=1e-6)
        unfound = answer.lesion_found is False and row.predicted == "benign"
        assert answer.predicted == ("no lesion found" if unfound else row.predicted)


def test_the_headline_is_the_external_source(trained):
    study, recipe, _, predictions = trained
    metrics = json.loads((study.layout.results / recipe / "metrics.json").read_text())
    rows, headline = predictions.query("split == 'external'"), metrics["headline"]
    assert (headline["source"], headline["n"]) == ("outside", 10)
    expected = roc_auc_score(rows["label"] == "malignant", rows["p_malignant"])
    assert headline["auc"] == pytest.approx(expected, abs=1e-6)
    assert headline["auc_low"] <= headline["auc"] <= headline["auc_high"]


def test_models_are_fitted_on_dev_rows_and_their_offspring_alone(sites, tmp_path, monkeypatch):
    sizes, fit = [], LateFusion.fit

    def counting(self, training, seed):
        sizes.append(len(training.labels))
        return fit(self, training, seed)

    monkeypatch.setattr(LateFusion, "fit", counting)
    study = new_study(tmp_path, None, sites / "away", home=sites / "home")
    dev = run_stages(study, "shape-linear", ["augment=[flip]"]).query("split == 'dev'")
    expected = [2 * (len(dev) - held_out) for held_out in [0, *dev["fold"].value_counts()]]
    assert sorted(sizes) == sorted(expected)


def test_a_task_with_normal_images_refuses_given_outlines(sites, tmp_path):
    study = new_study(tmp_path, home=sites / "home")
    with pytest.raises(UserError, match="would give the label away"):
        run_stages(study, "fusion", ["merge.task=three-class"])


def test_where_the_detector_finds_nothing_the_image_still_counts(sites, tmp_path):
    home = shutil.copytree(sites / "home", tmp_path / "home")
    save(home / "benign/secret0002.png", np.full((112, 112), 90, np.uint8))
    study = new_study(tmp_path / "study", home=home)
    predictions = run_stages(study, "shape-svm", ["mask=classical"]).set_index("file")
    assert len(predictions) == 40
    assert predictions.loc["benign/secret0002.png", ["dice", "detected"]].tolist() == [0, False]
    assert np.isnan(predictions.loc["benign/secret0000.png", "dice"])
    assert predictions["dice"].median() > 0.6
    assert len(study.model().predict(home / "benign/secret0004.png").descriptors) == 5
