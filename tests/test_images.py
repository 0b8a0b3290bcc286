import io
import zlib

import numpy as np
import pydicom
import pytest
from PIL import Image
from pydicom import uid
from pydicom.dataset import Dataset

from lesionflow import UserError
from lesionflow.datasets import outlines
from lesionflow.datasets.images import decode, decode_guarded
from lesionflow.datasets.prepare import prepare
from support import dicom, encoded, scan

GREY, MASK = (array[:, :100].copy() for array in scan(0))
WIDE, RGB = GREY.astype(np.uint16), np.dstack([GREY] * 3)
NEUTRAL = np.full_like(GREY, 128)


def item(**tags):
    dataset = Dataset()
    for keyword, value in tags.items():
        setattr(dataset, keyword, value)
    return dataset


def turned():
    exif = Image.Exif()
    exif[0x0112] = 6
    return encoded(np.rot90(GREY), exif=exif)


def palette():
    tags = {}
    for colour in ("Red", "Green", "Blue"):
        tags[f"{colour}PaletteColorLookupTableDescriptor"] = [256, 0, 16]
        tags[f"{colour}PaletteColorLookupTableData"] = (
            np.arange(256, dtype="<u2")[::-1] * 257
        ).tobytes()
    return dicom(255 - GREY, "PALETTE COLOR", **tags)


def lookup():
    table = item(LUTDescriptor=[256, 1000, 16])
    table.add_new("LUTData", "OW", (np.arange(256, dtype="<u2") * 257).tobytes())
    return dicom(WIDE + 1000, VOILUTSequence=[table])


def bare():
    dataset, stream = pydicom.dcmread(io.BytesIO(dicom(GREY))), io.BytesIO()
    del dataset.file_meta
    dataset.preamble = None
    pydicom.dcmwrite(stream, dataset, implicit_vr=True, little_endian=True)
    return stream.getvalue()


ENCODINGS = {
    **{kind: lambda kind=kind: encoded(GREY, kind) for kind in ("PNG", "BMP", "TIFF", "PPM")},
    **{f"16-bit {k}": lambda k=k: encoded(WIDE * 257, k) for k in ("PNG", "TIFF", "PPM")},
    "12 bits in 16": lambda: encoded(WIDE * 16 + WIDE // 16),
    "RGB": lambda: encoded(RGB),
    "RGBA": lambda: encoded(np.dstack([RGB, np.full_like(GREY, 255)])),
    "palette PNG": lambda: encoded(Image.fromarray(GREY).convert("P")),
    "EXIF rotation": turned,
    "DICOM": lambda: dicom(GREY),
    "DICOM without preamble": bare,
    "MONOCHROME1": lambda: dicom(4095 - WIDE * 16 - WIDE // 16, "MONOCHROME1", 12),
    "big endian": lambda: dicom(WIDE * 16 + WIDE // 16, bits=12, syntax=uid.ExplicitVRBigEndian),
    "deflated": lambda: dicom(GREY, syntax=uid.DeflatedExplicitVRLittleEndian),
    "RLE": lambda: dicom(GREY, syntax=uid.RLELossless),
    "DICOM RGB": lambda: dicom(RGB, "RGB"),
    "YBR": lambda: dicom(np.dstack([GREY, NEUTRAL, NEUTRAL]), "YBR_FULL"),
    "palette colour": palette,
    "window": lambda: dicom(WIDE + 500, WindowCenter=[628, 10], WindowWidth=[256, 10]),
    "signed with rescale": lambda: dicom(
        GREY.astype(np.int16) * 2 - 300,
        RescaleSlope=0.5,
        RescaleIntercept=150,
        WindowCenter=128,
        WindowWidth=256,
    ),
    "VOI table": lookup,
    "middle frame": lambda: dicom(np.stack([NEUTRAL, GREY, NEUTRAL])),
    "marked frame": lambda: dicom(np.stack([NEUTRAL, NEUTRAL, GREY]), RepresentativeFrameNumber=3),
}


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_every_encoding_gives_the_same_grey(encoding):
    assert (decode_guarded(ENCODINGS[encoding]()).grey() == GREY).all()


def test_transparent_white_is_black():
    layers = np.dstack([RGB, np.full_like(GREY, 255)])
    layers[:10] = 255, 255, 255, 0
    grey = decode(encoded(layers)).grey()
    assert not grey[:10].any()
    assert (grey[10:] == GREY[10:]).all()


@pytest.mark.parametrize(("right", "spacing"), [(99, (0.2, 0.1)), (400, None)])
def test_ultrasound_regions_give_spacing_and_drop_the_banner_unless_stale(right, spacing):
    region = item(RegionSpatialFormat=1, PhysicalUnitsXDirection=3, PhysicalDeltaX=0.01)
    region.PhysicalDeltaY, region.RegionLocationMinX0, region.RegionLocationMinY0 = 0.02, 0, 20
    region.RegionLocationMaxX1, region.RegionLocationMaxY1 = right, 111
    picture = decode(dicom(GREY, SequenceOfUltrasoundRegions=[region]))
    assert picture.spacing == spacing
    assert prepare(picture).top == (20 if spacing else 0)


def huge_png():
    header = b"IHDR" + (10_000).to_bytes(4) + (9_000).to_bytes(4) + bytes([8, 0, 0, 0, 0])
    return encoded(GREY)[:12] + header + zlib.crc32(header).to_bytes(4) + encoded(GREY)[33:]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (lambda: b"", "not a PNG"),
        (lambda: encoded(GREY)[:900], "cannot be decoded"),
        (lambda: dicom(GREY)[:-500], "cannot be decoded"),
        (lambda: dicom(GREY)[:200], "without an image"),
        (huge_png, "80 megapixels"),
        (lambda: dicom(GREY, Rows=60_000, Columns=60_000), "80 megapixels"),
    ],
)
def test_bad_files_say_why(data, message):
    with pytest.raises(UserError, match=message):
        decode_guarded(data())


def test_real_dicom_files(real_data):
    greys = {p.stem: decode_guarded(p.read_bytes()).grey() for p in real_data.glob("dicom/*.dcm")}
    assert len(greys) == 8
    assert all(grey.std() > 10 for grey in greys.values())
    assert (greys["color-pl"] == greys["color-px"]).all()
    assert (greys["OBXXXX1A_rle"] == greys["OBXXXX1A_rle_2frame"]).all()
    bone, air = greys["RG3_J2KI"][1450, 880], greys["RG3_J2KI"][1200, 540]
    assert bone > air + 100  # MONOCHROME1


@pytest.mark.parametrize("name", ["JPGLosslessP14SV1_1s_1f_8b", "US1_J2KR"])
def test_damaged_compressed_pixels_never_end_the_process(real_data, name):
    data, refused = (real_data / "dicom" / f"{name}.dcm").read_bytes(), 0
    start = data.rindex(b"\xe0\x7f\x10\x00") + 24
    for offset in range(0, 48, 6):
        try:
            decode_guarded(data[: start + offset] + b"\xff" * 6 + data[start + offset + 6 :])
        except UserError:
            refused += 1
    assert refused
    assert decode_guarded(data).grey().any()


def drawn(data, shape=MASK.shape):
    return outlines.draw([outlines.MaskFile("m")], shape, lambda _: decode(data))


ON = MASK.astype(np.uint8)
MASKS = {
    "1-bit": encoded(MASK),
    "0/1": encoded(ON),
    "0/255": encoded(ON * 255),
    "0/1 in 16 bits": encoded(ON.astype(np.uint16)),
    "dark blue": encoded(np.dstack([0 * ON, 0 * ON, 3 * ON])),
    "black on transparent": encoded(np.dstack([0 * ON] * 3 + [ON * 255])),
    "JPEG": encoded(ON * 255, "JPEG", quality=60),
    "twice the size": encoded(np.kron(ON, np.ones((2, 2), np.uint8))),
}


@pytest.mark.parametrize("kind", MASKS)
def test_every_kind_of_mask_gives_the_same_outline(kind):
    assert (drawn(MASKS[kind]) == MASK).all()


@pytest.mark.parametrize(
    ("mask", "message"),
    [(MASK[:80], "aspect ratios differ"), (~MASK, "black on white"), (GREY, "like a picture")],
)
def test_doubtful_masks_are_refused(mask, message):
    with pytest.raises(UserError, match=message):
        drawn(encoded(mask))
