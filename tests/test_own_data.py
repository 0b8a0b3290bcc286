import json
import subprocess
import zipfile

import numpy as np
import openpyxl
import pytest
from skimage import draw

from lesionflow import UserError
from lesionflow.datasets import files as archives
from lesionflow.datasets.naming import pair_masks
from lesionflow.datasets.source import Source
from lesionflow.study.cache import Cache
from lesionflow.study.ingesting import ingest_source
from support import dicom, encoded, new_study, read, save, scan, write_cases

PIXELS, MASK = scan(0)


def folder(root, *names):
    for name in names:
        save(root / name, encoded(MASK if "mask" in name else PIXELS))
    return root


def labels(loaded):
    return {name: one.entry.reason or one.entry.label for name, one in loaded.items()}


@pytest.mark.parametrize(
    ("image", "masks"),
    [
        ("b/a.png", ["b/a_mask.png", "b/a_mask_1.png"]),
        ("b/a_lesion.png", ["b/a_lesion_roi.png"]),
        ("b/a.JPG", ["b/A-seg.tif"]),
        ("images/b/a.png", ["masks/b/a.png"]),
        ("b/images/a.png", ["b/GT/a_mask.png"]),
        ("train_images/img_1.png", ["train_masks/mask_1.png"]),
        ("benign/a.png", ["masks/a.png"]),
        ("images/a.png", ["masks/a_1.png", "masks/a_2.png"]),
        ("p1/scan.dcm", ["p1/mask.png"]),
        ("p1/1.2.840.7", ["p1/1.2.840.7_mask.png"]),
    ],
)
def test_masks_find_their_image(image, masks):
    assert pair_masks([image, "other/z.png", *masks]) == ({image: masks, "other/z.png": []}, [])


def test_a_mask_that_fits_two_images_or_none_is_given_to_neither():
    names = ["benign/1.png", "malignant/1.png", "masks/1.png", "benign/10_mask.png"]
    assert pair_masks(names) == ({names[0]: [], names[1]: []}, sorted(names[2:]))


def test_class_folders_give_labels_patients_and_a_place_for_every_file(tmp_path):
    folder(tmp_path, "train/Benign/P1/a.png", "Malignant cases/b.png", "cyst/c.png", "d.png")
    folder(tmp_path, "normal/lost_mask.png", "__MACOSX/._a.png")
    save(tmp_path / "normal/cut.png", encoded(PIXELS)[:99])
    save(tmp_path / "notes.txt", "hello")
    (tmp_path / "normal/gone.png").symlink_to("nowhere")
    (tmp_path / "loop").symlink_to(tmp_path)
    listing, loaded = read(tmp_path, labels={"Cyst": "benign"})
    assert {name: label.partition(":")[0] for name, label in labels(loaded).items()} == {
        "train/Benign/P1/a.png": "benign",
        "Malignant cases/b.png": "malignant",
        "cyst/c.png": "benign",
        "d.png": "",
        "normal/cut.png": "unreadable",
        "normal/gone.png": "unreadable",
    }
    entry = loaded["train/Benign/P1/a.png"].entry
    assert (entry.patient, entry.kept) == ("P1", {"official_split": "train"})
    assert {notice.subject for notice in listing.notices} == {"normal/lost_mask.png", "notes.txt"}


CLEAN = "file,label,patient\na.png,benign,007\né.png,malignant,7\n"
SAVED = {
    "clean": CLEAN.encode(),
    "semicolons and a BOM": CLEAN.replace(",", ";").encode("utf-8-sig"),
    "UTF-16 with tabs": CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "Windows-1252": CLEAN.encode("cp1252"),
    "title and blank rows": f"Scans, 2024\n\n{CLEAN},,\n\n".encode(),
    "other words": "File Name,Pathology,MRN\nC:\\scans\\A.PNG, B ,007\né,Malignant ,7".encode(),
}


@pytest.mark.parametrize("kind", [*SAVED, "Excel"])
def test_tables_as_people_save_them(kind, tmp_path):
    if kind == "Excel":
        book = openpyxl.Workbook()
        book.active.append(["Read me first"])
        sheet = book.create_sheet()
        for row in [
            ["Scans"],
            [],
            ["file", "label", "patient"],
            ["a.png", "B", "007"],
            ["é.png", "M", 7],
        ]:
            sheet.append(row)
        book.save(tmp_path / "t")
    else:
        save(tmp_path / "t", SAVED[kind])
    _, loaded = read(folder(tmp_path / "scans", "a.png", "é.png"), tmp_path / "t")
    assert labels(loaded) == {"a.png": "benign", "é.png": "malignant"}
    assert [one.entry.patient for one in loaded.values()] == ["007", "7"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no header row"),
        ("name,what\na.png,B", "no header row"),
        ("file,verdict\nx/a.png,B", "no label column"),
        ("file,diagnosis,pathology\nx/a.png,B,M", "--column label=NAME"),
        ("file,label,label\nx/a.png,B,M", "more than one column"),
        ("file,label\na.png,B", "row 2: 'a.png' is ambiguous"),
        ("file,label\nx/a.png,B\nx/a.png,M", "matches rows 2, 3"),
        ("file,label\nz/a.png,B", "No row of t.csv matches"),
        ("file,label\nx/a.png,B,extra", "row 2 has 3 cells"),
        ('file,note,label\nx/a.png,"open,B\ny/a.png,,M', "quote"),
    ],
)
def test_unclear_tables_are_refused(text, message, tmp_path):
    with pytest.raises(UserError, match=message):
        read(folder(tmp_path / "scans", "x/a.png", "y/a.png"), save(tmp_path / "t.csv", text))


@pytest.fixture
def hospital(tmp_path):
    for name, (patient, side) in enumerate(["1L", "1R", "2L", "3L", "4R"]):
        tags = {"PatientID": f"P{patient}", "Laterality": side, "AccessionNumber": f"A{name}"}
        save(tmp_path / "pacs" / f"IM{name}", dicom(PIXELS, Modality="US", **tags))
    return tmp_path / "pacs"


def test_rows_join_on_patient_and_side(hospital, tmp_path):
    rows = "P1,Left,benign,40\nP1,Right,malignant,40\nP2,L,,51\nP3,left,phyllodes,\nP10,R,B,9\n"
    listing, loaded = read(
        hospital, save(tmp_path / "t.csv", f"patient id,side,diagnosis,age\n{rows}")
    )
    expected = ["benign", "malignant", "pending", "phyllodes", "no row in the table"]
    assert list(labels(loaded).values()) == expected
    assert loaded["IM1"].entry.kept == {"side": "Right", "age": "40"}
    assert listing.notices == [("unmatched row", "row 6", "P10 R")]


def test_flags_name_other_columns_and_tags(hospital, tmp_path):
    table = save(tmp_path / "t.csv", "Untersuchung;Befund\nA0;0\nA1;1\n")
    options = {"join": {"Untersuchung": "AccessionNumber"}, "columns": {"label": "Befund"}}
    _, loaded = read(hospital, table, labels={"0": "benign", "1": "malignant"}, **options)
    assert list(labels(loaded).values())[:2] == ["benign", "malignant"]
    assert loaded["IM0"].entry.patient == "P1"


def test_a_patient_with_two_labels_and_no_side_is_refused(hospital, tmp_path):
    with pytest.raises(UserError, match="join is ambiguous"):
        read(hospital, save(tmp_path / "t.csv", "patient,label\nP1,B\nP1,M\n"))


def test_a_row_for_one_side_does_not_label_an_image_of_unknown_side(tmp_path):
    table = save(tmp_path / "t.csv", "patient,side,label\nP1,left,M\nP2,left,B\n")
    _, loaded = read(folder(tmp_path / "s", "P1/a.png", "P2/left/a.png"), table)
    assert "side" in labels(loaded)["P1/a.png"]
    assert labels(loaded)["P2/left/a.png"] == "benign"


@pytest.mark.parametrize(
    ("names", "pattern"),
    [
        (["P1/left/a.png", "P1/right/a.png", "P10/left/a.png"], None),
        (["P1_L_a.png", "P1_R_a.png", "P10_L_a.png"], "{patient}_{side}_*"),
    ],
)
def test_rows_join_on_path_parts(names, pattern, tmp_path):
    table = save(tmp_path / "t.csv", "patient,side,label\nP1,L,B\nP1,R,M\nP10,L,normal\n")
    _, loaded = read(folder(tmp_path / "scans", *names), table, pattern=pattern)
    assert labels(loaded) == dict(zip(names, ["benign", "malignant", "normal"], strict=True))


def shape(rows, columns):
    mask = np.zeros(MASK.shape, bool)
    mask[rows, columns] = True
    return mask


BOX = shape(np.s_[20:50], np.s_[10:50])
DISC = shape(*draw.disk((60, 50), 20.5))
TRIANGLE = shape(*draw.polygon([10, 10, 90], [10, 90, 10]))


def overlap(loaded, expected):
    return (loaded.outline & expected).sum() / (loaded.outline | expected).sum()


@pytest.mark.parametrize(
    ("columns", "cells", "expected"),
    [
        ("bbox", "[10, 20, 40, 30]", BOX),
        ("x;y;width;height", "10;20;40,0;30", BOX),
        ("x_min;y_min;x_max;y_max", "10;20;50;50", BOX),
        ("x;y;radius", "50;60;20", DISC),
        ("polygon", "[(10, 10), (90, 10), (10, 90)]", TRIANGLE),
        ("mask", "drawn.png", MASK),
    ],
)
def test_outlines_in_the_table(columns, cells, expected, tmp_path):
    save(folder(tmp_path / "scans", "a.png") / "drawn.png", MASK)
    table = save(tmp_path / "t.csv", f"file;label;{columns}\na.png;B;{cells}")
    _, loaded = read(tmp_path / "scans", table)
    assert overlap(loaded["a.png"], expected) > 0.96
    assert ("drawn.png" in loaded) == (columns != "mask")


def test_lesion_rows_give_the_union_and_the_worst_label(tmp_path):
    text = "file;label;box;circle\na;B;10 20 40 30;\na;M;;50 60 20\nb;B;10 20 40;\n"
    _, loaded = read(folder(tmp_path / "s", "a.png", "b.png"), save(tmp_path / "t.csv", text))
    assert labels(loaded) == {"a.png": "malignant", "b.png": "benign"}
    assert overlap(loaded["a.png"], BOX | DISC) > 0.96
    assert loaded["b.png"].outline is None
    assert "row 4" in loaded["b.png"].outline_fault
    _, loaded = read(tmp_path / "s", save(tmp_path / "t.csv", "file,label,x,y,r\na,B.,,60,20"))
    assert (loaded["a.png"].entry.label, loaded["a.png"].outline_fault[:5]) == ("benign", "row 2")


@pytest.mark.parametrize(
    ("kind", "points", "expected"),
    [
        ("rectangle", [[50, 50], [10, 20]], BOX),
        ("circle", [[50, 60], [70, 60]], DISC),
        ("polygon", [[10, 10], [90, 10], [10, 90]], TRIANGLE),
    ],
)
def test_labelme(kind, points, expected, tmp_path):
    shapes = [{"label": "Malignant", "shape_type": kind, "points": points}]
    save(
        folder(tmp_path, "x/a.png") / "x/a.json",
        json.dumps({"imagePath": "a.png", "shapes": shapes}),
    )
    _, loaded = read(tmp_path)
    assert labels(loaded) == {"x/a.png": "malignant"}
    assert overlap(loaded["x/a.png"], expected) > 0.96


@pytest.mark.parametrize(
    ("drawn", "expected"),
    [
        ({"bbox": [10, 20, 40, 30]}, BOX),
        ({"segmentation": [[10, 10, 90, 10, 10, 90]]}, TRIANGLE),
        ({"segmentation": {"size": [112, 112], "counts": [1140, *[30, 82] * 39, 30, 7006]}}, BOX),
        ({"segmentation": {"size": [112, 112], "counts": "dS1n0b2" + "0" * 77 + "\\h6"}}, BOX),
    ],
)
def test_coco(drawn, expected, tmp_path):
    document = {
        "images": [{"id": 4, "file_name": "a.png", "height": 112, "width": 112}],
        "categories": [{"id": 1, "name": "benign"}],
        "annotations": [{"image_id": 4, "category_id": 1, **drawn}],
    }
    save(folder(tmp_path, "images/a.png") / "annotations/all.json", json.dumps(document))
    _, loaded = read(tmp_path)
    assert labels(loaded) == {"images/a.png": "benign"}
    assert overlap(loaded["images/a.png"], expected) > 0.96


def zipped(path, members):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return path


def test_zips_read_as_folders_down_to_the_limit(tmp_path):
    path = zipped(tmp_path / "0.zip", {"benign/a.png": encoded(PIXELS), "Thumbs.db": b""})
    for depth in (1, 2):
        path = zipped(tmp_path / f"{depth}.zip", {"in.zip": path.read_bytes()})
    assert labels(read(path)[1]) == {"in.zip/in.zip/benign/a.png": "benign"}
    with pytest.raises(UserError, match="nested over 3"):
        read(zipped(tmp_path / "3.zip", {"in.zip": path.read_bytes()}))


def test_unsafe_zips_are_refused_and_nothing_is_written(tmp_path, monkeypatch):
    with pytest.raises(UserError, match="points outside"):
        read(zipped(tmp_path / "a.zip", {"../escaped.png": encoded(PIXELS)}))
    with pytest.raises(UserError, match="readable zip"):
        read(save(tmp_path / "a.zip", b"PK"))
    monkeypatch.setattr(archives, "MAX_INNER_ZIP_BYTES", 1000)
    with pytest.raises(UserError, match="The limits are"):
        read(zipped(tmp_path / "a.zip", {"in.zip": bytes(2000)}))
    assert [path.name for path in tmp_path.iterdir()] == ["a.zip"]


def test_a_dry_run_and_a_refused_add_change_nothing(tmp_path):
    scans, study = folder(tmp_path / "scans", "benign/a.png"), new_study(tmp_path / "study")
    before = study.layout.params.read_text()
    survey = study.add(scans, dry_run=True)
    assert survey.labels == {"benign": 1}
    assert "benign/a.png" in (tmp_path / survey.contact_sheet).read_text()
    with pytest.raises(UserError, match="cannot be a name"):
        study.add(scans, name="a; rm")
    assert study.layout.params.read_text() == before
    assert not (study.layout.data / "scans").exists()
    study.add(scans, external=True)
    with pytest.raises(UserError, match="already in the study as 'scans'"):
        study.add(scans, name="again")
    with pytest.raises(UserError, match="Choose another with --name"):
        study.add(folder(tmp_path / "else/scans", "benign/a.png"))


@pytest.mark.parametrize("layout", ["{patient}/1.png", "{patient}/1.dcm", "x{patient}/1.dcm"])
def test_a_file_called_1_is_not_taken_for_patient_1(layout, tmp_path):
    for patient in "127":
        content = dicom(PIXELS, PatientID=patient) if "dcm" in layout else encoded(PIXELS)
        save(tmp_path / "scans" / layout.format(patient=patient), content)
    for text in ("patient,label\n1,M\n2,B\n9,B", "patient,file,label\n1,1,M\n2,1,B\n9,1,B"):
        listing, loaded = read(tmp_path / "scans", save(tmp_path / "t.csv", text))
        assert list(labels(loaded).values()) == ["malignant", "benign", "no row in the table"]
        assert [notice.subject for notice in listing.notices] == ["row 4"]


def test_adding_again_keeps_a_source_external_and_data_in_the_study_out_of_git(tmp_path):
    study, scans = new_study(tmp_path), folder(tmp_path / "my [scans]", "a.png")
    study.add(scans, external=True, table=save(tmp_path / "t.csv", "file,label\na,1"))
    again = study.add(scans, labels={"1": "benign"})
    assert (again.external, again.labels) == (True, {"benign": 1})
    untracked = subprocess.check_output(
        ["git", "ls-files", "-o", "--exclude-standard"], cwd=tmp_path
    )
    assert untracked == b""


@pytest.mark.parametrize("missing_from", ["P3", "P9"])
def test_a_missing_file_is_not_taken_from_another_patient(missing_from, tmp_path):
    folder(tmp_path / "scans", "P1/a.png", "P1/x.png", "P2/b.png", "P3/c.png")
    text = f"patient,file,label\nP1,a.png,B\nP2,b.png,B\n{missing_from},x.png,M"
    listing, loaded = read(tmp_path / "scans", save(tmp_path / "t.csv", text))
    assert labels(loaded)["P1/x.png"] == "no row in the table"
    assert [notice.subject for notice in listing.notices] == ["row 4"]


@pytest.mark.parametrize("place", ["{n}.png", "{batch}/s{n}.png"])
def test_ids_that_equal_file_or_folder_names_by_chance_still_match(place, tmp_path):
    names = [place.format(n=n, batch=1 + n // 4) for n in range(1, 7)]
    folder(tmp_path / "scans", *names)
    rows = [f"{id},{name.rpartition('/')[2]},B" for id, name in zip("123411", names, strict=True)]
    table = save(tmp_path / "t.csv", "\n".join(["patient,file,label", *rows]))
    assert set(labels(read(tmp_path / "scans", table)[1]).values()) == {"benign"}


def test_minus_one_is_not_one(tmp_path):
    for name in "abc":
        save(tmp_path / "scans" / f"{name}.png", scan(ord(name))[0])
    table = save(tmp_path / "t.csv", "file,label\na,-1\nb,1\nc,0")
    _, loaded = read(tmp_path / "scans", table, labels={"0": "benign", "1": "malignant"})
    assert [own.entry.label for own in loaded.values()] == ["-1", "malignant", "benign"]


def test_masks_of_one_name_find_their_patients():
    pairs = {f"benign/p{n}/scan.png": [f"masks/p{n}/scan.png"] for n in range(3000)}
    assert pair_masks([*pairs, *(own for (own,) in pairs.values())]) == (pairs, [])


def test_a_link_to_a_folder_above_is_not_followed_round(tmp_path):
    save(tmp_path / "a/b/scan.png", b"")
    (tmp_path / "a/b/up").symlink_to(tmp_path / "a")
    (tmp_path / "c").symlink_to(tmp_path / "a/b")
    assert [name for name, _ in archives.walk(tmp_path)] == ["a/b/scan.png", "c/scan.png"]


def test_the_side_cache_changes_nothing_that_is_ingested(tmp_path):
    home, cache = write_cases(tmp_path / "home", range(4)), Cache(tmp_path / "cache")
    save(home / "benign/film.dcm", dicom(scan(9)[0], PixelSpacing=[0.1, 0.2]))
    save(home / "benign/broken.png", b"no picture")

    def ingested(name, cache):
        ingest_source(home, Source(), None, tmp_path / name, cache)
        return {path.name: path.read_bytes() for path in (tmp_path / name).iterdir()}

    assert (before := ingested("plain", None)) == ingested("cold", cache) == ingested("warm", cache)
    save(home / "benign/secret0000_mask.png", scan(77)[1])
    save(home / "benign/secret0002_mask.png", np.zeros_like(scan(2)[1]))
    assert before != ingested("edited", cache) == ingested("again", None)
