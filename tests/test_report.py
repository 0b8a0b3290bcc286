import base64
import html
import json
import re
import shutil
from xml.etree import ElementTree

import pandas as pd
import pytest
from lesionflow.stages.merge import merge
from lesionflow.stages.report import report
from ruamel.yaml import YAML
from sklearn.metrics import auc, brier_score_loss, roc_auc_score

from lesionflow import Study
from lesionflow.cohort.findings import Findings
from lesionflow.evaluation.summary import Summary
from lesionflow.reporting.finding import leaders
from lesionflow.reporting.methods_text import recipe_methods
from lesionflow.reporting.plots import figure_files
from lesionflow.study.cache import Cache
from lesionflow.study.ingesting import ingest_source
from lesionflow.study.params_file import ParamsFile, load_params
from lesionflow.study.recipe import built_in_recipes
from lesionflow.study.storage import read_document, write_document
from support import new_study, run_stages, save, write_cases

RECIPE = "shape-linear"
MARKUP, FORMULA = "<script>alert(1)</script> $^$", "=1+1"


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    root = tmp_path_factory.mktemp("report")
    rows = ["file,label,patient id,BIRADS,Probe,Remark"] + [
        f"secret{n:04}.png,{'pending' if n == 0 else ('benign', 'malignant')[n % 2]},"
        f"private{n // 4 * 2 + n % 2},{2 + n % 2 + n % 3},{(MARKUP, FORMULA)[n // 4 % 2]},hidden{n}"
        for n in range(48)
    ]
    study = new_study(root / "study")
    study.add(write_cases(root / "home", range(48)), table=save(root / "t.csv", "\n".join(rows)))
    run_stages(study, RECIPE, ["validate.resamples=100", "train.model.C=0.37"])
    return study


@pytest.fixture
def copy(study, tmp_path):
    return Study(shutil.copytree(study.layout.root, tmp_path / "copy", symlinks=True)).layout


def page_of(layout):
    report(layout, load_params(layout.params))
    return layout.report.read_text()


def drawn_texts(page):
    pictures = map(base64.b64decode, re.findall(r'src="data:image/svg\+xml;base64,([^"]*)', page))
    return "\n".join(text for own in pictures for text in ElementTree.fromstring(own).itertext())


def summary_of(layout):
    return read_document(layout.recipe(RECIPE).summary, Summary)


def test_the_page_tells_what_the_predictions_show(study):
    page, rows = page_of(study.layout), study.predictions(RECIPE).query("split == 'test'")
    sick = rows.query("label == 'malignant'")
    assert f"caught {(sick['predicted'] == 'malignant').sum()} of the {len(sick)} " in page
    assert f"Its AUC there is {roc_auc_score(rows['label'], rows['p_malignant']):.3f}" in page
    assert "late-fusion (C 0.37" in page and "BCa intervals from 100 bootstrap" in page
    assert "Left out: 1\n" in (drawn := drawn_texts(page)) and "1: label pending" in drawn
    assert f"{len(rows)} images in {rows['group'].nunique()} groups" in drawn
    assert "per patient" in drawn and "per lesion" not in drawn
    assert not re.search(r'(src|href)="(?!data:|#)', page)
    assert set(re.findall(r'href="#([^"]*)', page)) <= set(re.findall(r'id="([^"]*)', page))


def test_the_checklist_has_every_item_of_both_lists(study):
    page_of(study.layout)
    table = pd.read_csv(study.layout.results / "report.files/checklist.csv", dtype=str)
    for column, count in (("CLAIM 2024", 44), ("TRIPOD+AI", 27)):
        spans = re.findall(r"(\d+)(?:-(\d+))?", " ".join(table[column].dropna()))
        found = {n for low, high in spans for n in range(int(low), int(high or low) + 1)}
        assert found == set(range(1, count + 1))
    assert table.set_index("Topic")["Answer"]["Testing elsewhere"] == "For the author"


def test_tables_and_plot_data_agree_with_the_predictions(study):
    results, rows = (
        study.layout.results / RECIPE,
        study.predictions(RECIPE).query("split == 'test'"),
    )
    scored = pd.read_csv(results / "tables/calibration.csv").set_index(["Scored on", "Per"])
    for heading, column in (("Platt", "p_malignant"), ("isotonic", "isotonic_malignant")):
        expected = brier_score_loss(rows["label"] == "malignant", rows[column])
        found = scored.loc[("test: home", "image"), f"Brier, {heading}"]
        assert found == pytest.approx(expected, abs=1e-6)
    area = auc(*pd.read_csv(results / "curves/roc.csv").to_numpy().T)
    assert area == pytest.approx(roc_auc_score(rows["label"], rows["p_malignant"]), abs=1e-5)
    stage = YAML(typ="safe").load(study.layout.root / "dvc.yaml")["stages"]["validate"]["do"]
    curves = [own.popitem() for own in stage["plots"] if isinstance(own, dict)]
    assert len(curves) == 4
    for path, axes in curves:
        table = pd.read_csv(study.layout.root / path.replace("${key}", RECIPE))
        assert list(table) == [axes["x"], axes["y"]] and len(table)


def test_markup_and_formulas_stay_text_and_nobody_is_named(copy):
    findings = read_document(copy.merge / "findings.json", Findings)
    renamed = [own.model_copy(update={"name": MARKUP, "title": MARKUP}) for own in findings.sources]
    write_document(copy.merge / "findings.json", findings.model_copy(update={"sources": renamed}))
    page = page_of(copy)
    assert "<script" not in page and f"<td>{html.escape(MARKUP)}</td>" in page
    assert f"\n{MARKUP}\n" in drawn_texts(page) and f"{MARKUP} (n = " in drawn_texts(page)
    values = pd.read_csv(copy.results / RECIPE / "tables/subgroups.csv")["Value"].tolist()
    assert f"'{FORMULA}" in values and FORMULA not in values
    assert "too varied: Remark." in page
    shared = [*copy.results.glob(f"{RECIPE}/[ftc]*/*"), *copy.results.glob("report.files/*")]
    assert len(shared) > 20
    for path in [*shared, copy.report, copy.recipe(RECIPE).summary]:
        assert not re.search(r"(secret|private|hidden)\d", path.read_text()), path


def test_a_corrected_column_changes_nothing_that_training_reads(copy):
    def stored():
        return {path.name: path.read_bytes() for path in copy.merge.iterdir()}

    before, params = stored(), load_params(copy.params)
    source = params.sources["home"]
    table = source.table_in(copy.root)
    corrected = save(copy.root / "corrected.csv", table.read_text().replace(FORMULA, "linear"))
    ingest_source(copy.data / "home", source, corrected, copy.ingest / "home")
    merge(copy, params)
    assert [name for name, own in stored().items() if own != before[name]] == ["traits.parquet"]


def test_an_older_summary_is_still_reported(copy):
    path = copy.recipe(RECIPE).summary
    old = json.loads(path.read_text())
    for key in ("units", "withheld", "versions", "interval"):
        del old[key]
    for one in old["slices"]:
        del one["isotonic"], one["subgroups"], one["birads"]
        del one["metrics"]["ece"], one["metrics"]["average_precision"]
        del one["curves"][0]["reliability"], one["curves"][0]["net_benefit"]
        one["by_class"] = {"benign": {"auc": 0.123456, "ppv": None}}
    path.write_text(json.dumps(old))
    page = page_of(copy)
    assert "95% percentile intervals" in page and "BCa" not in page
    assert "<td>0.123</td><td>undefined</td>" in page and "Recall" in drawn_texts(page)


def test_a_recipe_from_another_cohort_is_named_but_not_shown(copy):
    stale = summary_of(copy).model_copy(update={"data": {"cohort": "other"}})
    write_document(copy.recipe(RECIPE).summary, stale)
    page = page_of(copy)
    assert f"since they ran: {RECIPE}." in page and "Model card" not in page


def test_figures_are_the_same_without_the_cache(study, tmp_path):
    files = figure_files(summary_of(study.layout), Cache(tmp_path))
    written = (study.layout.results / RECIPE / "figures").iterdir()
    assert {path.name: path.read_bytes() for path in written} == {
        name: own for name, own in files.items() if name.endswith(".svg")
    }


def test_the_finding_leads_with_the_best_on_dev_not_on_test(study):
    def scoring(name, **aucs):
        content = summary_of(study.layout).model_dump() | {"recipe": name}
        for one in content["slices"]:
            one["metrics"]["auc"] = {"value": aucs[one["split"]]}
        return Summary.model_validate(content)

    rivals = [scoring("lucky", dev=0.7, test=1), scoring("sound", dev=0.8, test=0.6)]
    assert [own.recipe for own in leaders(rivals)] == ["sound"]


def test_methods_name_every_step_of_every_built_in_recipe(copy):
    file = ParamsFile(copy.params)
    for name in built_in_recipes():
        file.include_recipe(name)
    for recipe in file.check().recipes.values():
        params = recipe.model_dump(mode="json")
        text = recipe_methods(summary_of(copy).model_copy(update={"params": params}))
        assert all(f": {own}" in text for own in re.findall(r"'method': '(.*?)'", str(params)))
        assert "method=" not in text
