import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import recall_score, roc_auc_score

from lesionflow.cohort.traits import longest_diameter, traits_of
from lesionflow.evaluation.slices import score_slices, score_units
from lesionflow.evaluation.subgroups import withheld
from lesionflow.evaluation.units import aggregate
from lesionflow.study.cache import Cache

CLASSES, SIZE = ("benign", "malignant"), 120
EACH = np.arange(SIZE)


@pytest.fixture
def traits(tmp_path):
    def of(kept, **columns):
        labels, ids = np.array(CLASSES)[EACH % 2], [f"c{n}" for n in EACH]
        usual = {"case_id": ids, "group": ids, "label": labels, "finding": labels, "source": "home"}
        usual |= dict.fromkeys(["patient", "lesion", "outline", "modality"], "")
        usual |= dict.fromkeys(["calipers", "text", "doppler"], False)
        usual |= dict.fromkeys(["row_mm", "column_mm"], np.nan)
        cells = {f"kept:{name}": np.resize(own, SIZE).astype(str) for name, own in kept.items()}
        bar = np.pad(np.ones((1, 31), bool), 2)
        rows = pd.DataFrame(usual | columns | cells)
        return traits_of(rows, "malignant", {"bar": bar}, Cache(tmp_path))

    return of


def predictions(**columns):
    share = np.random.default_rng(0).random(SIZE) * 0.7 + 0.3 * (EACH % 2)
    labels, called = np.array(CLASSES)[EACH % 2], np.array(CLASSES)[(share > 0.5) * 1]
    usual = {"source": "home", "split": "dev", "group": EACH, "label": labels, "predicted": called}
    return pd.DataFrame(usual | {"p_benign": 1 - share, "p_malignant": share} | columns)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("Ref", [f"H{n}x" for n in EACH]),
        ("Ref", 4000 + EACH),
        ("Ref", 7_000_000 + EACH % 24),
        ("Impression", [f"Seen by her doctor {n} times" for n in EACH]),
        ("Impression", ["a long sentence that a template wrote about a good many of the patients"]),
        ("Picture", ["one.png", "two.png"]),
        ("Seen", ["2021-03-04", "5/6/2021"]),
        ("Patient Name", ["Aa", "Bb"]),
        ("study_date", ["20210304", "20210305"]),
    ],
)
def test_a_column_that_could_identify_someone_is_withheld(traits, name, values):
    assert withheld(traits({name: values, "Device": ["A", "B"]})) == [name]


def test_a_value_of_one_patients_many_images_is_pooled(traits):
    found = traits({"Site": ["Secret"] * 20 + ["North"] * 90 + [""] * 10}, group=EACH // 10)
    assert found["trait:Site"].value_counts().to_dict() == {"North": 90, "rarer values": 20}


@pytest.mark.parametrize(
    ("name", "values", "expected"),
    [
        ("PatientAge", ["039Y", "040Y", "93"], ["under 40", "40 to under 50", "70 or more"]),
        ("Age (years)", ["69,5", "50"], ["60 to under 70", "50 to under 60"]),
        ("Age", ["young", "old"], ["young", "old"]),
        ("BMI", 20.25 + EACH * 37 % SIZE / 10, ["under 24", "under 24", "24 to under 28"]),
        ("Cyst fluid", ["yes\x07", "no"], ["yes", "no"]),
    ],
)
def test_columns_become_bands_or_values(traits, name, values, expected):
    assert traits({name: values})[f"trait:{name}"][: len(expected)].tolist() == expected


def test_a_lesions_size_is_in_millimetres_only_where_spacing_is_known(traits):
    spacing = np.resize([0.3, 0.5, np.nan], SIZE)
    found = traits({}, outline="bar", row_mm=spacing * 9, column_mm=spacing)
    assert found["trait:lesion size, mm"].cat.codes[:3].tolist() == [0, 1, -1]
    assert found["trait:lesion size, pixels"][:3].isna().tolist() == [True, True, False]
    two = np.zeros((50, 50), bool)
    two[1:5, 1:6] = two[45:, 48:] = True
    assert longest_diameter(two, (1, 1)) == 5


def test_birads_is_read_in_order_and_only_for_finding_cancer(traits):
    kept = {"BI-RADS": ["2", "3.0", "4A", "BI-RADS 4b", "4c", "5", "0", "6", "", "n/a"]}
    found = traits(kept)["birads"]
    assert (np.diff(found[:6]) > 0).all() and found[1] < 4 <= found[2]
    assert found[6:10].isna().all()
    assert traits(kept, finding="benign")["birads"].isna().all()


def test_subgroups_and_radiologists_equal_scikit_learns():
    kind = np.where(EACH < 12, np.where(EACH % 2, "sick", "few"), np.where(EACH < 90, "most", None))
    kind[13] = "few"
    birads = np.where(EACH < 100, 2 + EACH % 2 + EACH % 3, np.nan)
    rows = predictions(birads=birads, **{"trait:kind": pd.Categorical(kind)})
    pooled = score_slices(rows, CLASSES, 100, 0)[0]
    found = {own.value: own for own in pooled.subgroups}
    assert list(found) == ["few", "most", "sick", "unknown"]
    for value, own in (("most", rows[kind == "most"]), ("unknown", rows[90:])):
        expected = roc_auc_score(own["label"], own["p_malignant"])
        assert found[value].metrics["auc"].value == pytest.approx(expected, abs=1e-6)
        assert (found[value].n, found[value].positives) == (len(own), sum(own.index % 2))
    assert str(found["sick"].metrics["auc"]) == "undefined"
    assert found["few"].metrics["auc"].low is None is not found["few"].metrics["specificity"].low
    read, graded = pooled.birads, rows[:100]
    ours = [read.radiologists["auc"], read.radiologists["sensitivity"], read.model["auc"]]
    expected = [
        roc_auc_score(graded["label"], birads[:100]),
        recall_score(EACH[:100] % 2, birads[:100] >= 4),
        roc_auc_score(graded["label"], graded["p_malignant"]),
    ]
    assert [own.value for own in ours] == pytest.approx(expected, abs=1e-6)


def test_patients_are_scored_only_where_they_differ_from_images():
    patient = np.where(EACH < 90, (EACH // 2 % 30 * 2 + EACH % 2 * (EACH > 30)).astype(str), "")
    patient[100:] = [f"single{n}" for n in range(20)]
    split = np.where(EACH < 100, "dev", "test")
    rows = predictions(patient=patient, lesion=EACH.astype(str), split=split)
    units = score_units(rows, CLASSES, 100, 0)
    assert {unit: {one.split for one in own} for unit, own in units.items()} == {"patient": {"dev"}}
    worst = rows[:90].groupby("patient")[["label", "predicted", "p_malignant"]].max()
    found = units["patient"][0]
    assert found.confusion == pd.crosstab(worst["label"], worst["predicted"]).to_numpy().tolist()
    expected = roc_auc_score(worst["label"], worst["p_malignant"])
    assert found.metrics["auc"].value == pytest.approx(expected, abs=1e-6)


def test_a_benign_image_outranks_a_normal_one():
    rows = pd.DataFrame(
        {
            "patient": "a",
            "label": ["normal", "benign"],
            "predicted": ["benign", "normal"],
            "p_malignant": [0.1, 0.2],
        }
    )
    found = aggregate(rows, "patient", ("benign", "normal", "malignant"))
    assert found.to_numpy().tolist() == [["a", "benign", "benign", 0.1]]
