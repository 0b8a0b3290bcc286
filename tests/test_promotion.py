"""The gate and the registry, on a real MLflow store. system/ has the cron and the command."""

import json
import shutil

import httpx
import numpy as np
import pytest
from lesionflow.flows.champions import chosen_bundle, roll_back
from lesionflow.flows.retraining import Contest
from lesionflow.flows.tracking import sync

from lesionflow import UserError, load_model
from lesionflow.evaluation.gate import Gate
from lesionflow.evaluation.metrics import Outcomes
from lesionflow.evaluation.promotion import weigh
from lesionflow.evaluation.summary import Summary
from lesionflow.reporting.registry import Registry
from lesionflow.study.params_file import load_params
from lesionflow.study.storage import read_document
from support import new_study, run_stages, save, scan, started, until, write_cases

RECIPE, CLASSES = "shape-linear", ("benign", "malignant")
GATE = Gate(margin=-0.2, sensitivity=0.5, cases=5)


def outcomes(skill, n=400, cut=0.4, seed=0):
    labels = np.arange(n) % 2
    p = 1 / (1 + np.exp(-skill * (labels - 0.5) - np.random.default_rng(seed).normal(size=n)))
    return Outcomes(labels, 1 * (p > cut), np.column_stack([1 - p, p]), np.arange(n))


@pytest.mark.parametrize(
    ("challenger", "champion", "objection"),
    [
        (outcomes(3), outcomes(1.5), None),
        (outcomes(2), outcomes(2), None),
        (outcomes(2), None, None),
        (outcomes(0.5), outcomes(3), "worse than the champion"),
        (outcomes(2, 40), outcomes(2, 40, seed=1), "too thin: its AUC"),
        (outcomes(9, 18), outcomes(0, 18), "has 9 groups, and needs 10"),
        (outcomes(3, cut=0.9), outcomes(1), "below the floor"),
        (outcomes(0, cut=0), None, "differs from guessing"),
    ],
)
def test_the_gate(challenger, champion, objection):
    found = weigh(challenger, champion, CLASSES, Gate()).objections
    assert [objection in own for own in found] == [True] * bool(objection)


def test_a_challenger_that_is_worse_by_the_margin_seldom_passes():
    # These skills give AUCs of 0.856 and 0.806.
    pairs = ((outcomes(1.22, 200, 0, 2 * n), outcomes(1.5, 200, 0, 2 * n + 1)) for n in range(300))
    passed = [not weigh(*own, CLASSES, Gate(margin=-0.05)).objections for own in pairs]
    assert 0.005 < np.mean(passed) < 0.05


def retrained(study, *sets):
    layout = study.layout
    run_stages(study, RECIPE, sets)
    run = sync(
        layout, load_params(layout.params), read_document(layout.recipe(RECIPE).summary, Summary)
    )
    return Contest(layout, Registry(layout), RECIPE).decide(run, GATE)


def test_a_champions_life(tmp_path):
    home = write_cases(tmp_path / "home", range(40))
    study = new_study(tmp_path / "é 50%20 study?", home=home)
    rule = "merge.exclude=[{column: file, equals: [secret9999], reason: withdrew}]"
    first = retrained(study, "merge.splits.test_fraction=0.4", "merge.splits.folds=2", rule)
    assert (first.outcome, first.champion, first.arrivals) == ("promoted", 1, None)
    tested = first.evidence.images

    with started("-C", study.layout.root, "serve", "--port", 0) as server:
        address = server.stdout.readline().strip()

        def serving(version):
            until(
                lambda: f"version {version}," in httpx.get(f"{address}/health").json()["version"],
                60,
                0.3,
            )

        serving(1)
        for seed in range(40, 60):  # from another scanner
            pixels, mask = scan(seed, seed % 2)
            save(
                home / f"{CLASSES[seed % 2]}/new{seed}.png",
                pixels[::2, ::2].repeat(2, 0).repeat(2, 1).T,
            )
            save(home / f"{CLASSES[seed % 2]}/new{seed}_mask.png", mask.T)
        second = retrained(study)
        assert (second.outcome, second.champion, second.arrivals.images) == ("promoted", 2, 20)
        assert second.evidence.images > tested
        serving(2)
        assert retrained(study).outcome == "unchanged"
        assert int(roll_back(study.layout, None, None).version) == 1
        serving(1)
    assert (retrained(study).outcome, retrained(study).champion) == ("unchanged", 1)
    with pytest.raises(UserError, match="no earlier champion"):
        roll_back(study.layout, None, None)

    # Other splits put images that the champion trained on in test. They may not count.
    old_dev = set(
        Registry(study.layout)
        .cases(Registry(study.layout).champion(RECIPE))
        .query("split == 'dev'")["case_id"]
    )
    third = retrained(study, "merge.splits.seed=1")
    test = set(study.cohort().query("split == 'test'")["case_id"])
    assert third.evidence.images == len(test - old_dev) < len(test)

    stored = [*study.layout.mlflow_artifacts.rglob("inputs/*")]
    assert {"params.yaml", "splits.csv"} <= {own.name for own in stored}
    assert not any("secret" in own.read_text() for own in stored)

    bundle = shutil.copytree(chosen_bundle(study.layout, None, 2)[0], tmp_path / "bundle")
    card = json.loads((bundle / "bundle.json").read_text())
    save(bundle / "bundle.json", json.dumps(card, indent=4, sort_keys=True))
    assert load_model(bundle).threshold == card["operating_point"]["threshold"]
    card["operating_point"]["threshold"] = 0.99
    save(bundle / "bundle.json", json.dumps(card))
    with pytest.raises(UserError, match="has been altered"):
        load_model(bundle)
