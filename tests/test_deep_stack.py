"""The parts of deep-stack, against scikit-learn, imbalanced-learn and the boosters themselves."""

import catboost
import imblearn.over_sampling
import lightgbm
import numpy as np
import pytest
import safetensors.torch
import timm
import torch
import xgboost
from sklearn.cross_decomposition import PLSRegression
from sklearn.datasets import make_classification
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestClassifier, StackingClassifier
from sklearn.feature_selection import RFE
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from lesionflow import UserError
from lesionflow.methods.chain import apply_chain, block_importance, fit_chain
from lesionflow.methods.data import Batch, Scan, Training
from lesionflow.methods.estimators import DeepFeatures, GramPca, LightGbmRfe, PlsDa, StackClassifier
from lesionflow.methods.features import _openvino
from lesionflow.methods.steps import Extractor, Model, Resampler, Selector, Transform
from lesionflow.study.params_file import built_in_recipe
from lesionflow.study.tensors import stored_rows, write_tensors
from support import scan


def problem(rows=90, columns=20, classes=2, **options):
    return make_classification(
        rows, columns, n_informative=5, n_classes=classes, random_state=0, **options
    )


def training(features, labels, **options):
    return Training(Batch({"X": features}, {}), labels, tuple("abc")[: labels.max() + 1], **options)


@parametrize_with_checks(
    [GramPca(), LightGbmRfe(keep=2), PlsDa(), StackClassifier(trees=3, folds=2)]
)
def test_scikit_learn_contract(estimator, check):
    check(estimator)


@pytest.mark.parametrize("columns", [12, 5000])
def test_gram_pca_equals_standardising_and_pca(columns):
    features, _ = problem(60, columns)
    features[:, 3] = 7
    plain = make_pipeline(StandardScaler(), PCA(0.95, svd_solver="full")).fit(features[:45])
    ours, expected = GramPca().fit(features[:45]).transform(features), plain.transform(features)
    assert ours.shape == expected.shape
    assert np.allclose(ours * np.sign(ours[0] * expected[0]), expected, atol=1e-4)


@pytest.mark.parametrize("classes", [2, 3])
def test_rfe_one_at_a_time_equals_scikit_learns(classes):
    features, labels = problem(300, 9, classes)
    plain = RFE(lightgbm.LGBMClassifier(verbose=-1, n_jobs=1), n_features_to_select=5)
    kept = LightGbmRfe(keep=5, drop=0).fit(features, labels).get_support()
    assert kept.tolist() == plain.fit(features, labels).support_.tolist()


def test_pls_da_equals_regression_on_the_indicators():
    features, labels = problem(classes=3)
    expected = PLSRegression(2).fit(features, np.eye(3)[labels]).transform(features)
    # scikit-learn scales by the sample deviation, and we by the population's.
    assert np.allclose(PlsDa().fit_transform(features, labels), expected * np.sqrt(90 / 89))


def test_a_chain_on_disk_forms_only_the_axes_it_needs_and_credits_the_right_block(tmp_path):
    rng, labels = np.random.default_rng(0), np.arange(200) % 2
    blocks = {name: rng.normal(size=(200, 2500)).astype(np.float32) for name in ("noise", "signal")}
    blocks["signal"] += labels[:, None]
    write_tensors(tmp_path, blocks)
    chain = [Selector.named(one) for one in ("joint-pca", {"method": "rfe", "keep": 4}, "pls-da")]
    rows = np.arange(150)
    state = fit_chain(chain, Training(Batch(stored_rows(tmp_path, rows), {}), labels[rows], "ab"))
    assert state["0/noise/axes"].shape == (2500, 4)
    joined = np.hstack(list(blocks.values()))
    whole = make_pipeline(GramPca(), LightGbmRfe(keep=4), PlsDa()).fit(joined[rows], labels[rows])
    found = apply_chain(chain, state, stored_rows(tmp_path, np.arange(200)))["pls"]
    assert np.allclose(found[:, 0], whole.transform(joined)[:, 0], atol=0.1)
    alone = apply_chain(chain, state, {name: block[-1:] for name, block in blocks.items()})
    assert (alone["pls"] == found[-1:]).all()
    importance = block_importance(chain, state)
    assert importance["signal"] > 0.6
    assert sum(importance.values()) == pytest.approx(1)


@pytest.mark.parametrize("classes", [2, 3])
def test_the_stack_equals_scikit_learns_on_the_same_folds(classes):
    features, labels = problem(150, 8, classes)
    quiet = {"verbose": 0, "allow_writing_files": False, "thread_count": 1}
    learners = [
        lightgbm.LGBMClassifier(n_estimators=8, verbose=-1, n_jobs=1),
        xgboost.XGBClassifier(n_estimators=8, n_jobs=1),
        catboost.CatBoostClassifier(8, random_seed=0, **quiet),
        RandomForestClassifier(8, random_state=0),
    ]
    folds = training(features[:120], labels[:120]).inner_folds(5, 0)
    plain = StackingClassifier([(str(n), own) for n, own in enumerate(learners)], cv=folds)
    ours = StackClassifier(trees=8).fit(features[:120], labels[:120])
    expected = plain.fit(features[:120], labels[:120]).predict_proba(features)
    assert np.allclose(ours.predict_proba(features), expected, atol=1e-3)


def test_the_stack_resamples_inside_folds_that_keep_groups():
    groups = np.repeat(np.arange(30), 3)
    seen = []

    def rebalance(own):
        seen.append(set(own.batch.joined()[:, 0]))
        assert len(own.labels) == 3 * len(seen[-1])
        return own

    rows = training(groups[:, None] * 1.0, (groups < 10) * 1, groups=groups[:, None])
    Model.named({"method": "stack", "trees": 2}).fit_rebalanced(rows, rebalance, 0)
    assert [len(own) for own in seen] == [24] * 5 + [30]


def test_the_judge_is_not_fooled_by_copies_when_it_knows_the_groups():
    rng, groups = np.random.default_rng(0), np.repeat(np.arange(60), 4)
    features, labels = rng.normal(size=(60, 3))[groups], rng.integers(2, size=60)[groups]
    stack = StackClassifier(learners=["forest"], trees=10)
    assert stack.fit(features, labels).state_["weights"][1, 0] > 2
    assert stack.fit(features, labels, groups).state_["weights"][1, 0] < 1


def test_adasyn_equals_imbalanced_learns_and_copes_with_separate_classes():
    features, labels = problem(weights=[0.75])
    features = StandardScaler().fit_transform(features)
    grown = Resampler.named("adasyn").resample(training(features, labels), 3)
    expected = imblearn.over_sampling.ADASYN(random_state=3).fit_resample(features, labels)
    assert np.allclose(grown.batch.joined(), expected[0])
    apart = Resampler.named("adasyn").resample(training(features + 99 * labels[:, None], labels), 3)
    assert len(set(np.bincount(apart.labels))) == 1


@pytest.mark.parametrize("method", ["smote", "adasyn"])
def test_a_class_too_small_for_the_neighbours_is_named(method):
    rows = training(problem(30)[0], np.array([0] * 14 + [1] * 12 + [2] * 4))
    with pytest.raises(UserError, match=f"{method.upper()} with 5 .* leaves 4 of 'c'"):
        Resampler.named(method).resample(rows, 0)


@pytest.mark.parametrize("model", ["late-fusion", "svm", {"method": "stack", "trees": 20}])
def test_class_weights_move_every_model_towards_the_rare_class(model):
    features, labels = problem(300, 8, weights=[0.85], flip_y=0.2, class_sep=0.4)
    plain = training(features[:200], labels[:200])
    weighted = Resampler.named("class-weights").resample(plain, 0)
    assert np.allclose(np.bincount(weighted.labels, weighted.weights), 100)
    step, unseen = Model.named(model), Batch({"X": features[200:]}, {})
    before, after = (step.scores(step.fit(own, 0), unseen)[:, 1] for own in (plain, weighted))
    assert not np.allclose(before, after, atol=0.01)


def test_the_masked_view_hides_everything_outside_the_region():
    pixels, mask = scan(0)
    view = built_in_recipe("deep-stack").transform["masked"].view
    assert (
        view(Scan(pixels, mask)) == view(Scan(np.where(mask, pixels, 255 - pixels), mask))
    ).all()
    padded = Transform.named({"method": "whole", "size": 32, "pad": True})
    rows = padded.view(Scan(np.full((20, 80), 9, np.uint8), None, (2.0, 1.0)))[0, :, 0]
    assert rows.tolist() == [0] * 8 + [9] * 16 + [0] * 8


def test_the_recipes_maps_have_200704_values():
    names = [step.name for step in built_in_recipe("deep-stack").extract.values()]
    with torch.device("meta"):
        networks = [timm.create_model(name) for name in [*names, "resnetv2_50"]]
        sizes = [own.forward_features(torch.empty(1, 3, 224, 224)).numel() for own in networks]
    assert sizes == [25_088, 100_352, 75_264, 100_352]


@pytest.mark.parametrize(
    ("name", "shape"), [("resnetv2_50.a1h_in1k", (1, 200, 200)), ("resnet10t", (4, 108, 108))]
)
def test_flattened_maps_equal_timms(name, shape, tmp_path, monkeypatch):
    """At these sizes some convolutions are tiled, with tiles that overhang the map."""
    monkeypatch.setattr(_openvino, "precision", lambda: "f32")
    torch.manual_seed(0)
    network = timm.create_model(name, zero_init_last=False)
    safetensors.torch.save_file(network.state_dict(), tmp_path / "w.safetensors")
    options = {"name": name, "views": ["v"], "weights": str(tmp_path / "w.safetensors")}
    step = Extractor.named({"method": "backbone", "flatten": True, **options})
    view = np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)
    found = step.load(step.asset((view,)), "cpu")([(view,)])
    mean, deviation = (
        torch.tensor(network.pretrained_cfg[k])[:, None, None] for k in ("mean", "std")
    )
    if shape[0] == 4:
        mean, deviation = mean.mean(), deviation.mean()
        overlay = {"file": options["weights"]}
        network = timm.create_model(name, True, pretrained_cfg_overlay=overlay, in_chans=4)
    with torch.no_grad():
        images = (torch.tensor(view)[None] / 255 - mean) / deviation
        expected = network.eval().forward_features(images).flatten(1).numpy()
    assert np.abs(found - expected).max() < 1e-4 * np.abs(expected).max()


def test_the_estimators_make_the_whole_method_from_pairs():
    pairs, labels = [scan(seed, seed % 2) for seed in range(40)], np.arange(40) % 2
    steps = DeepFeatures(names=["resnet18.a1_in1k"], size=96), GramPca(), PlsDa()
    model = make_pipeline(*steps, StackClassifier(trees=10, resample="smote"))
    assert model.fit(pairs[:28], labels[:28]).score(pairs[28:], labels[28:]) > 0.6
