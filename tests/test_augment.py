"""Planned samples, and presets."""

import numpy as np
import pytest
from scipy import ndimage

from lesionflow.methods.data import Pool, Scan
from lesionflow.methods.steps import Augmentation, Transform
from lesionflow.study.params_file import built_in_recipe
from lesionflow.study.presets import presets, shortfalls
from support import scan

SCANS = [Scan(*scan(seed)) for seed in range(24)]


def pool(rows=range(24), scans=SCANS):
    rows = np.array(rows)
    keys = [f"k{row}" for row in rows]
    return Pool((rows % 4 == 0) * 1, rows // 12, keys, lambda row: scans[rows[row]])


def vary(**options):
    return Augmentation.named({"method": "vary", **options})


def test_a_turn_equals_scipys():
    smooth = Scan(ndimage.gaussian_filter(SCANS[0].pixels, 2))
    turned = vary(rotation=20).make([smooth], [0.5, 1, *[0.5] * 10]).pixels
    expected = ndimage.rotate(smooth.pixels, -20, reshape=False, order=1, mode="nearest")
    assert np.abs(turned.astype(int) - expected).max() <= 2


def test_the_region_moves_with_the_image():
    step = vary(flip=True, rotation=30, shift=0.1, zoom=0.2, height=0.2)
    drawn = Scan(SCANS[0].region * np.uint8(200), SCANS[0].region, (0.1, 0.2))
    for plan in step.plan(pool()):
        made = step.make([drawn], plan.draws)
        assert ((made.pixels > 100) != made.region).sum() < 0.05 * made.region.sum()
        assert (made.region != drawn.region).any()


def test_erasing_covers_the_stated_share_of_about_half():
    step, black = vary(copies=10, erase=0.5), Scan(np.zeros((200, 300), np.uint8))
    shares = np.array(
        [(step.make([black], own.draws).pixels > 0).mean() for own in step.plan(pool())]
    )
    assert 0.4 < (shares > 0).mean() < 0.6
    assert 0.019 < shares[shares > 0].min() < 0.05 and 0.35 < shares.max() < 0.41


def test_copies_reach_the_total_and_survive_new_images():
    parents = [plan.parents[0] for plan in vary(total=100).plan(pool())]
    assert len(parents) == 76 and set(np.bincount(parents)) == {3, 4}
    assert vary(total=10).plan(pool()) == []
    fewer, more = ({own.draws for own in vary().plan(pool(r))} for r in (range(5, 24), range(24)))
    assert fewer < more


def test_image_smote_balances_each_fold_from_its_own_images():
    step, own = Augmentation.named("image-smote"), pool()
    plans = step.plan(own)
    assert np.bincount([own.folds[plan.parents[0]] for plan in plans]).tolist() == [6, 6]
    for (first, second), (share,) in ((plan.parents, plan.draws) for plan in plans):
        assert first != second and own.folds[first] == own.folds[second]
        assert own.labels[first] == own.labels[second] == 1
        blend = (1 - share) * SCANS[first].pixels + share * SCANS[second].pixels
        assert (
            np.abs(step.make([SCANS[first], SCANS[second]], [share]).pixels - blend).max() <= 0.51
        )
    assert step.plan(pool(scans=SCANS[:12] + SCANS[:12]))[:6] == plans[:6]
    assert {plan.parents for plan in step.plan(pool([0, 1, 2]))} == {(0, 0)}


def test_simulated_speckle_is_left_out_of_prediction():
    plain, noisy = (Transform.named({"method": "whole", "then": own}) for own in ([], "speckle"))
    assert (noisy.view(SCANS[0], simulate=False) == plain.view(SCANS[0])).all()
    assert (noisy.view(SCANS[0]) != plain.view(SCANS[0])).any()


@pytest.mark.parametrize("name", presets())
def test_only_a_papers_preset_is_not_reduced(name):
    def reduced(recipe):
        return shortfalls(recipe.model_dump(mode="json"), recipe.validation.paper)

    base = built_in_recipe(presets()[name].recipe)
    assert len(reduced(base)) == len(base.validation.paper) > 0
    assert bool(reduced(built_in_recipe(name))) != name.endswith("-paper")
