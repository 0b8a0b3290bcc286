import shutil

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lesionflow import UserError
from lesionflow.cohort.findings import Findings
from lesionflow.cohort.ledger import Group, Ledger
from lesionflow.study.storage import read_document
from support import command, dicom, new_study, run_stages, save, scan, write_cases

SHARES = {"dev": 0.8, "test": 0.2}


def group(number, *keys):
    return Group(f"g{number}", ("s", "ab"[number % 2]), frozenset({f"k{number}", *keys}))


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.lists(st.sets(st.integers(0, 80)), min_size=2, max_size=5))
def test_groups_keep_their_side_as_others_come_and_go(cohorts):
    ledger, first_side = Ledger(), {}
    for numbers in cohorts:
        for name, side in ledger.assign("x", [*map(group, numbers)], SHARES, {}).items():
            assert first_side.setdefault(name, side) == side


def test_new_groups_are_stratified_whatever_their_order():
    groups = [*map(group, range(100))]
    sides = Ledger().assign("x", groups, SHARES, {})
    assert sides == Ledger().assign("x", groups[::-1], SHARES, {})
    assert [sum(sides[g.name] == "test" for g in groups[odd::2]) for odd in (0, 1)] == [10, 10]


def test_a_group_that_comes_to_span_both_sides_moves_to_dev_for_good(tmp_path):
    ledger = Ledger()
    sides = ledger.assign("x", [*map(group, range(20))], SHARES, {})
    dev, test = (next(n for n in range(20) if sides[f"g{n}"] == side) for side in SHARES)
    assert ledger.assign("x", [group(test, f"k{dev}")], SHARES, {}) == {f"g{test}": "dev"}
    ledger.write(tmp_path / "ledger")
    assert Ledger.read(tmp_path / "ledger").recorded("x", group(test)) == {"dev"}
    with pytest.raises(UserError, match="damaged"):
        Ledger.read(save(tmp_path / "ledger", "scheme,key"))


@pytest.fixture
def home(tmp_path):
    return write_cases(tmp_path / "home", range(30))


def test_splits_survive_new_renamed_and_corrected_files_and_another_task(home, tmp_path):
    for seed in range(200, 210):
        save(home / "normal" / f"{seed}.png", scan(seed)[0])
    study = new_study(tmp_path / "study", home=home)
    before = run_stages(study)
    assert before["split"].value_counts().to_dict() == {"dev": 32, "test": 8}
    write_cases(home, range(30, 40))
    (home / "benign/secret0002.png").rename(home / "malignant/renamed.png")
    save(home / "benign/secret0004.png", scan(999)[0])
    after = run_stages(study, sets=["merge.task=normal-abnormal"])
    after = after.rename({"malignant/renamed.png": "benign/secret0002.png"})
    pd.testing.assert_frame_equal(
        after.loc[before.index, ["split", "fold"]], before[["split", "fold"]]
    )
    assert set(after["label"]) == {"normal", "abnormal"}


def test_an_external_patient_with_a_training_copy_is_excluded_whole(home, tmp_path):
    away = tmp_path / "away"
    save(away / "malignant/p1/copy.png", scan(0)[0][3:, ::-1].copy())
    save(away / "malignant/p1/other.png", scan(300)[0])
    save(away / "benign/p2/own.png", scan(301)[0])
    alone = run_stages(new_study(tmp_path / "alone", home=home))
    cohort = run_stages(new_study(tmp_path / "study", None, away, home=home))
    assert list(cohort.query("source == 'outside'")["split"]) == [
        "external",
        "excluded",
        "excluded",
    ]
    columns = ["group", "split", "fold"]
    pd.testing.assert_frame_equal(cohort.loc[alone.index, columns], alone[columns])


def test_conflicting_copies_are_left_out_until_overridden(home, tmp_path):
    shutil.copyfile(home / "benign/secret0000.png", home / "malignant/twin.png")
    study = new_study(tmp_path / "study", home=home)
    pair = ["benign/secret0000.png", "malignant/twin.png"]
    assert set(run_stages(study).loc[pair, "reason"]) == {"a copy has another label"}

    header = "source,file,action,label,reason,other_file\n"
    save(study.layout.overrides, f"{header}home,twin.png,relabel,B\n,secret0003,exclude,,blurred\n")
    cohort = run_stages(study)
    assert cohort.loc[pair, "group"].nunique() == 1
    assert list(cohort.query("split == 'excluded'")["reason"]) == ["excluded by override: blurred"]

    save(study.layout.overrides, f"{header}home,twin.png,Not a duplicate,,,secret0000.png\n")
    cohort = run_stages(study)
    assert cohort.loc[pair, "group"].nunique() == 2
    assert "excluded" not in set(cohort["split"])

    save(study.layout.overrides, f"{header}home,nowhere.png,exclude\n")
    with pytest.raises(UserError, match=r"row 2: 'nowhere\.png' fits 0 images"):
        run_stages(study)


@pytest.fixture
def tabled(tmp_path):
    """Twenty images of ten patients. Patient 4 has one image on each side of every rule."""
    lines = ["file,label,patient,age,set,scanned,European,fold,note"]
    for n in range(20):
        save(tmp_path / "scans" / f"{n}.png", scan(n)[0])
        late = n >= 9
        dates = f"{2020 + late}-03-01,01/03/{2020 + late}"
        side = "Test" if late else "train"
        lines.append(f"{n}.png,{'BM'[n % 2]},{n // 2},{10 + n},{side},{dates},{n // 2 % 2},=1+1")
    study = new_study(tmp_path / "study")
    study.add(tmp_path / "scans", table=save(tmp_path / "t.csv", "\n".join(lines)))
    return study


@pytest.mark.parametrize(
    "splits",
    [
        "{column: set}",
        "{test_from: 2021-01-01, date_column: scanned}",
        "{test_from: 2021-01-01, date_column: european, date_format: '%d/%m/%Y'}",
    ],
)
def test_stated_splits_are_followed_and_repaired(tabled, splits):
    cohort = run_stages(tabled, sets=[f"merge.splits={splits}"])
    assert set(cohort.query("split == 'test'").index) == {f"{n}.png" for n in range(10, 20)}
    (repair,) = read_document(tabled.layout.merge / "findings.json", Findings).repairs
    assert repair.startswith("1 group")


def test_stated_folds_are_followed(tabled):
    sets = ["merge.splits={fold_column: fold, folds: 2, test_fraction: 0}"]
    cohort = run_stages(tabled, sets=sets)
    assert (cohort["fold"] == cohort["kept:fold"]).all()


def test_a_date_that_could_be_read_two_ways_is_refused(tabled):
    with pytest.raises(UserError, match="date_format"):
        run_stages(tabled, sets=["merge.splits={test_from: 2021-01-01, date_column: European}"])


def test_rules_exclude_with_their_reasons_and_formulas_stay_text(tabled):
    rules = "[{column: Age, below: 12, reason: child}, {column: patient, equals: 9, reason: left}]"
    cohort = run_stages(tabled, sets=[f"merge.exclude={rules}"])
    reasons = {"0.png": "child", "1.png": "child", "18.png": "left", "19.png": "left"}
    assert cohort["reason"].dropna().to_dict() == reasons
    assert set(cohort["note"]) == {"'=1+1"}
    with pytest.raises(UserError, match="Did you mean 'age'"):
        run_stages(tabled, sets=["merge.exclude.0.column=agee"])


def test_pooling_modalities_takes_a_setting(home, tmp_path):
    for modality in ("US", "MG"):
        save(home / "benign" / modality, dicom(scan(ord(modality[0]))[0], Modality=modality))
    study = new_study(tmp_path / "study", home=home)
    with pytest.raises(UserError, match=r"merge\.pool_modalities"):
        run_stages(study)
    assert len(run_stages(study, sets=["merge.pool_modalities=true"])) == 32


def test_a_class_that_is_too_small_is_named(tmp_path):
    study = new_study(
        tmp_path / "study", home=write_cases(tmp_path / "home", [1, *range(0, 20, 2)])
    )
    with pytest.raises(UserError, match="needs 'malignant' images with an outline"):
        run_stages(study, "shape-linear")


def test_three_classes_train_on_whole_images(home, tmp_path):
    for seed in range(200, 212):
        save(home / "normal" / f"{seed}.png", np.flipud(scan(seed)[0]))
    study = new_study(tmp_path / "study", home=home)
    predictions = run_stages(study, "shape-linear", ["mask=none", "merge.task=three-class"])
    shares = predictions[["p_benign", "p_normal", "p_malignant"]]
    assert len(predictions) == 42
    assert list(shares.idxmax(axis=1).str[2:]) == list(predictions["predicted"])


def test_the_audit_finds_a_planted_shortcut_and_escapes_names(tmp_path):
    for seed in range(40):
        pixels = scan(seed)[0][:, : 112 - 12 * (seed % 2)]
        save(tmp_path / "data" / ("benign", "malignant")[seed % 2] / f"{seed}.png", pixels)
    save(tmp_path / "data/benign/<script>.png", scan(0)[0][2:])
    save(tmp_path / "data/benign/cut.png", b"\x89PNG")
    done = command("audit", tmp_path / "data", "--out", tmp_path / "out")
    assert "the image sizes nearly give the label away" in done.stdout
    assert "1 left out: unreadable" in done.stdout
    (pair,) = pd.read_csv(tmp_path / "out/duplicates.csv").itertuples()
    assert {pair.file_a, pair.file_b} == {"benign/0.png", "benign/<script>.png"}
    page = (tmp_path / "out/audit.html").read_text()
    assert "&lt;script&gt;" in page
    assert "<script>" not in page


def test_a_holdout_folder_is_test_and_an_unstated_split_is_reported(tmp_path):
    for name, seeds in (("train", range(12)), ("holdout", range(12, 18)), ("extra", [18])):
        write_cases(tmp_path / "home" / name, seeds)
    study = new_study(tmp_path / "study", home=tmp_path / "home")
    cohort = run_stages(study, sets=["merge.splits.column=official_split"])
    assert set(cohort.filter(like="holdout/", axis=0)["split"]) == {"test"}
    (repair,) = read_document(study.layout.merge / "findings.json", Findings).repairs
    assert repair.startswith("1 group had no stated split")


def test_a_tables_doppler_column_meets_the_usual_rule(home, tmp_path):
    rows = (f"secret{n:04},{'BM'[n % 2]},{'No' if n else 'Yes'}" for n in range(30))
    study = new_study(tmp_path / "study")
    study.add(home, table=save(tmp_path / "t.csv", "\n".join(["file,label,Doppler", *rows])))
    cohort = run_stages(study, sets=["merge.exclude=[{column: doppler, equals: true, reason: x}]"])
    assert cohort["reason"].dropna().to_dict() == {"benign/secret0000.png": "x"}


def test_a_clone_without_the_raw_data_can_be_audited(home, tmp_path):
    run_stages(study := new_study(tmp_path / "study", home=home))
    (study.layout.data / "home").unlink()
    assert "home: 30 images" in command("-C", study.layout.root, "audit").stdout
