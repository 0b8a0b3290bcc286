"""Public datasets: the real downloads where they are at hand, and every layout in miniature."""

import shutil
from collections import Counter

import numpy as np
import openpyxl
import pytest

from lesionflow import UserError
from support import dicom, encoded, new_study, read, save, scan

PIXELS, MASK = scan(0)
IMAGE, OUTLINE = encoded(PIXELS), encoded(MASK)


def counts(loaded):
    return Counter(one.entry.reason or one.entry.label for one in loaded.values())


def laid_out(root, files):
    for name, content in files.items():
        save(root / "download" / name, content)
    listing, loaded = read(root)
    return listing, {name.removeprefix("download/"): one for name, one in loaded.items()}


def brief(loaded):
    return {
        name: (one.entry.label, one.entry.patient, one.outline is not None)
        for name, one in loaded.items()
    }


def test_busi(real_data):
    listing, loaded = read(real_data / "busi")
    assert counts(loaded) == {"benign": 437, "malignant": 210, "normal": 133}
    assert sum(one.outline is not None for one in loaded.values()) == 647
    assert sum(len(entry.outlines) for entry in listing.entries) == 798
    assert not listing.notices
    assert "no patient ids" in listing.caveats[0]


def test_breast_with_its_workbook_beside_the_folder(real_data, tmp_path):
    study = new_study(tmp_path)
    survey = study.add(next(real_data.glob("breast-lesions-usg/*masks")), name="b")
    assert survey.labels == {"benign": 154, "malignant": 98, "normal": 4}
    assert (survey.outlined, survey.patients) == (252, 256)
    first = read(study.layout.data / "b", study.layout.data / "b.table")[0].entries[0]
    assert first.spacing == pytest.approx((0.078125, 0.078125))
    assert first.kept["BIRADS"] == "2"
    assert not {"Diagnosis", "Verification", "Interpretation"} & set(first.kept)


def test_ddti(real_data):
    listing, loaded = read(real_data / "ddti")
    assert counts(loaded) == {"benign": 61, "malignant": 288, "": 131}
    assert len({entry.patient for entry in listing.entries}) == 390
    assert sum(notice.kind == "partial outline" for notice in listing.notices) == 8
    assert "not pathology" in listing.caveats[0]


def test_mias_in_full_from_its_table(real_data, tmp_path):
    shutil.copyfile(real_data / "mias-sample/all-mias/Info.txt", tmp_path / "Info.txt")
    for film in range(1, 323):
        save(tmp_path / f"mdb{film:03}.png", IMAGE)
    listing, loaded = read(tmp_path)
    assert counts(loaded) == {"normal": 207, "benign": 63, "malignant": 52}
    assert len({entry.patient for entry in listing.entries}) == 161
    assert sum("no centre" in one.outline_fault for one in loaded.values()) == 4


def test_mias_circles_count_rows_from_the_bottom(real_data):
    film = read(real_data / "mias-sample")[1]["all-mias/mdb005.pgm"]
    assert film.outline[1023 - 133 - film.scan.top, 477 - film.scan.left]
    assert film.outline.sum() == pytest.approx(np.pi * (30**2 + 26**2), rel=0.12)


def test_cbis_sample(real_data):
    listing, loaded = read(real_data / "cbis-ddsm-sample")
    assert counts(loaded) == {"malignant": 4}
    assert listing.caveats[0].startswith("31 patients")


def test_bus_bra_from_its_table(real_data, tmp_path):
    table = (real_data / "bus-bra-table/BUSBRA/bus_data.csv").read_bytes()
    files = {"bus_data.csv": table, "5-fold-cv.csv": "ID,kFold,valid_1\nbus_0001-l,3,0\n"}
    files |= {"Images/bus_0001-l.png": IMAGE, "Masks/mask_0001-l.png": OUTLINE}
    listing, loaded = laid_out(tmp_path, files)
    assert brief(loaded) == {"Images/bus_0001-l.png": ("malignant", "1", True)}
    assert listing.entries[0].kept["official_fold"] == "3"
    assert len(listing.notices) == 1874


def test_kaggle_copies_share_their_original(real_data, tmp_path):
    names = (real_data / "kaggle-breast-names/file_names_sample.txt").read_text().splitlines()
    listing, _ = laid_out(tmp_path, dict.fromkeys(names, IMAGE))
    assert all(f"/{entry.original}" in entry.file for entry in listing.entries)
    assert len({entry.original for entry in listing.entries}) == len(
        {n.split(")")[0] for n in names}
    )
    assert {entry.kept["official_split"] for entry in listing.entries} == {"val"}


def workbook(tmp_path, *rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    (tmp_path / "download").mkdir()
    book.save(tmp_path / "download/DatasetB.xlsx")


LAYOUTS = {
    "BUS-UCLM": (
        {
            "INFO.csv": "\ufeffImage;Resolution;Label;Doppler;Marks;Combined\n"
            "ABCD_000.png;1x1;Malignant;No;No;No\nABCD_001.png;1x1;Normal;No;No;No\n",
            "images/ABCD_000.png": IMAGE,
            "images/ABCD_001.png": IMAGE,
            "masks/ABCD_000.png": encoded((MASK[..., None] * [255, 0, 0]).astype(np.uint8)),
            "masks/ABCD_001.png": encoded(np.zeros((112, 112, 3), np.uint8)),
        },
        {
            "images/ABCD_000.png": ("malignant", "ABCD", True),
            "images/ABCD_001.png": ("normal", "ABCD", False),
        },
    ),
    "QAMEBI": (
        {
            "Benign/1 Benign Image.BMP": encoded(PIXELS, "BMP"),
            "Benign/1 Benign Mask.TIF": encoded(MASK.astype(np.uint8), "TIFF"),
            "Benign/1 Benign Lesion.bmp": IMAGE,
            "Malignant/11 Malignant Image.bmp": IMAGE,
            "Malignant/1 Malignant Lesion.bmp": IMAGE,
        },
        {
            "Benign/1 Benign Image.BMP": ("benign", "", True),
            "Malignant/11 Malignant Image.bmp": ("malignant", "", False),
        },
    ),
    "BUSC": (
        {
            "originals/benign/us1.bmp": IMAGE,
            "originals/malignant/us1.bmp": IMAGE,
            "masks/benign/us1.png": OUTLINE,
        },
        {
            "originals/benign/us1.bmp": ("benign", "", True),
            "originals/malignant/us1.bmp": ("malignant", "", False),
        },
    ),
    "TN3K": (
        {
            "label4trainval.csv": "0000.jpg,0\n",
            "label4test.csv": "0000.jpg,1\n",
            "trainval-image/0000.jpg": IMAGE,
            "test-image/0000.jpg": IMAGE,
            "test-mask/0000.jpg": encoded(MASK * np.uint8(255), "JPEG"),
        },
        {
            "test-image/0000.jpg": ("malignant", "", True),
            "trainval-image/0000.jpg": ("benign", "", False),
        },
    ),
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_layouts(name, tmp_path):
    files, expected = LAYOUTS[name]
    listing, loaded = laid_out(tmp_path, files)
    assert brief(loaded) == expected
    assert {entry.modality for entry in listing.entries} == {"ultrasound"}
    assert not listing.notices


def test_udiat_pads_its_ids(tmp_path):
    workbook(tmp_path, ["Image", "Type"], [1, "Benign"], [11, "Malignant"])
    files = {"original/000001.png": IMAGE, "original/000011.png": IMAGE, "GT/000011.png": OUTLINE}
    assert list(brief(laid_out(tmp_path, files)[1]).values()) == [
        ("benign", "", False),
        ("malignant", "", True),
    ]


def test_ddsm(tmp_path):
    views = {"LEFT_CC": "NON_OVERLAY", "RIGHT_CC": "OVERLAY", "RIGHT_MLO": "OVERLAY"}
    size = "LINES 224 PIXELS_PER_LINE 224 BITS_PER_PIXEL 12 RESOLUTION 50"
    chain = " ".join("2" * 80 + "4" * 40 + "6" * 80 + "0" * 40)
    files = {
        "A-1509-1.ics": "\n".join(f"{view} {size} {flag}" for view, flag in views.items()),
        "A_1509_1.RIGHT_CC.OVERLAY": f"PATHOLOGY MALIGNANT\nBOUNDARY\n20 100 {chain} #\n",
        "A_1509_1.RIGHT_CC.LJPEG": b"\xff\xd8",
    }
    with pytest.raises(UserError, match="CBIS-DDSM"):
        laid_out(tmp_path, files)
    _, loaded = laid_out(tmp_path, {f"A_1509_1.{view}.png": IMAGE for view in views})
    left, right, unknown = loaded.values()
    assert (left.entry.label, right.entry.label) == ("normal", "malignant")
    assert "OVERLAY is missing" in unknown.entry.reason
    rows, columns = np.nonzero(right.outline)
    assert (rows.min(), rows.max(), columns.min(), columns.max()) == (50, 70, 10, 50)
    assert right.entry.spacing == (0.1, 0.1)


@pytest.mark.parametrize("edition", ["TCIA", "Kaggle"])
def test_cbis_with_whole_films(edition, tmp_path):
    header = "patient_id,left or right breast,image view,pathology,image file path,"
    header += "cropped image file path,ROI mask file path\n"
    row = 'P_00001,LEFT,CC,{},a/s/{}/0.dcm,a/s/{roi}/0.dcm,"a/s/{roi}/1.dcm\n"\n'
    files = {
        "csv/mass_case_description_test_set.csv": header + row.format("MALIGNANT", 1.1, roi=1.2),
        "csv/calc_case_description_train_set.csv": header
        + row.format("BENIGN_WITHOUT_CALLBACK", 2.1, roi=2.2),
    }
    other = np.roll(MASK, 40, axis=0)
    shrunk = np.asarray(other[np.ix_(*[np.linspace(0, 111, 97).round().astype(int)] * 2)])
    series = {1.1: [PIXELS], 2.1: [PIXELS], 1.2: [PIXELS[:40, :40], MASK], 2.2: [shrunk]}
    metadata = "Series UID,File Location\n"
    for uid, arrays in series.items():
        metadata += f"{uid},.\\CBIS-DDSM\\case\\study\\series {uid}\n"
        for n, array in enumerate(arrays):
            grey = array * np.uint8(255) if array.dtype == bool else array.copy()
            if edition == "Kaggle":
                files[f"jpeg/{uid}/1-{n}.jpg"] = encoded(grey, "JPEG", quality=95)
            else:
                stored = grey if array.dtype == bool else grey.astype(np.uint16) * 257
                files[f"CBIS-DDSM/case/study/series {uid}/1-{n}.dcm"] = dicom(stored)
    listing, loaded = laid_out(tmp_path, files | {"metadata.csv": metadata})
    (film,) = loaded.values()
    assert (film.entry.label, film.entry.kept["official_split"]) == ("malignant", "train")
    assert (film.outline != (MASK | other)).sum() < 0.1 * MASK.sum()
    assert not listing.notices
