import json
from itertools import combinations
from pathlib import PurePosixPath

import pandas as pd
import pytest

from support import new_study, run_stages


@pytest.fixture(scope="module")
def study(real_data, tmp_path_factory):
    root = tmp_path_factory.mktemp("real")
    study = new_study(root, None, real_data / "breast-lesions-usg", busi=real_data / "busi")
    run_stages(study, "shape-linear")
    return study


def test_shape_holds_from_busi_to_breast(study):
    """system/test_accuracy.py has the slower recipes."""
    metrics = json.loads((study.layout.results / "shape-linear/metrics.json").read_text())
    assert (metrics["headline"]["source"], metrics["headline"]["n"]) == ("outside", 252)
    assert metrics["headline"]["auc"] >= 0.8


def test_the_published_copies_are_found_and_kept_together(study, real_data):
    key = pd.read_csv(real_data / "busi-curation/dataset_comment_list.csv", sep=";")
    sets = (names.strip("{}").split("&") for names in key["Filename"])
    published = {frozenset(pair) for names in sets for pair in combinations(names, 2)}
    pairs = pd.read_csv(study.layout.results / "audit/duplicates.csv")
    assert {*pairs["source_a"], *pairs["source_b"]} == {"busi"}
    files = pairs[["file_a", "file_b"]].map(lambda name: PurePosixPath(name).stem)
    found = set(map(frozenset, files.to_numpy()))
    assert len(found & published) >= max(0.95 * len(published), 0.98 * len(found))
    cohort = study.cohort().query("split != 'excluded'")
    assert (cohort.fillna({"fold": -1}).groupby("group")[["split", "fold"]].nunique() == 1).all(
        axis=None
    )


def test_the_report_warns_of_busis_outlines_and_missing_ids(study):
    from lesionflow.stages.report import report

    from lesionflow.study.params_file import load_params

    report(study.layout, load_params(study.layout.params))
    page = study.layout.report.read_text()
    assert "In busi, the outlines alone nearly give the label away" in page
    assert "busi: It has no patient ids" in page
