"""Near-copies with random labels: only a leak could score well on them."""

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from lesionflow.cohort import screening
from lesionflow.study.recipe import built_in_recipes
from small_recipes import small
from support import new_study, run_stages, save, scan


@pytest.fixture(scope="module")
def copies(tmp_path_factory):
    """60 patients with random labels and no ids, each in four near-copies."""
    root, rng = tmp_path_factory.mktemp("copies"), np.random.default_rng(1)
    for patient, label in enumerate(rng.permutation(["benign", "malignant"] * 30)):
        pixels, mask = scan(patient)
        for _ in range(4):
            top, left = rng.integers(0, 5, 2)
            noisy = (pixels * rng.uniform(0.9, 1.1) + rng.normal(0, 3, pixels.shape)).clip(0, 255)
            name = rng.integers(10**9)
            save(root / label / f"{name}.png", noisy.astype(np.uint8)[top:, left:])
            save(root / label / f"{name}_mask.png", mask[top:, left:])
    return root


def auc_on(copies, root, cache, recipe, sets=()):
    predictions = run_stages(new_study(root, cache, home=copies), recipe, sets)
    return roc_auc_score(predictions["label"] == "malignant", predictions["p_malignant"])


@pytest.mark.parametrize("recipe", built_in_recipes())
def test_random_labels_on_near_copies_score_as_chance(
    copies, recipe, shared_cache, tiny_weights, tmp_path
):
    sets = small(recipe, tiny_weights)
    assert 0.3 < auc_on(copies, tmp_path, shared_cache, recipe, sets) < 0.68


def test_they_score_high_once_grouping_is_switched_off(
    copies, shared_cache, tiny_weights, tmp_path, monkeypatch
):
    monkeypatch.setattr(screening, "find_copies", lambda *_: [])
    sets = [*small("fusion", tiny_weights), "train.model.C=1000"]
    assert auc_on(copies, tmp_path, shared_cache, "fusion", sets) > 0.85
