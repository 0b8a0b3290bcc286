"""DICOM pixels as a viewer shows them, and the header fields that identify an image."""

import io
import warnings
from collections.abc import Iterable
from typing import IO

import numpy as np
import pydicom
from pydicom.dataset import Dataset
from pydicom.pixels import processing
from pydicom.pixels.utils import pixel_array
from pydicom.uid import ImplicitVRLittleEndian

from lesionflow.arrays import Grey, Spacing, Tensor
from lesionflow.datasets.picture import Picture, check_size, full_range, stretch
from lesionflow.errors import UserError

_TWO_DIMENSIONAL, _CENTIMETRES = 1, 3  # codes in PS3.3, C.8.5.5.1
_STRIP = 32  # rows
warnings.filterwarnings("ignore", module="pydicom")  # real headers break the standard in many ways


def _read(stream: IO[bytes], *, pixels: bool) -> Dataset:
    dataset = pydicom.dcmread(stream, force=True, stop_before_pixels=not pixels)
    if "TransferSyntaxUID" not in dataset.file_meta:
        dataset.file_meta.TransferSyntaxUID = ImplicitVRLittleEndian
    return dataset


def header(stream: IO[bytes], keywords: Iterable[str]) -> dict[str, str]:
    """The fields that are present. A damaged file has none, and is reported when it is decoded."""
    try:
        dataset = _read(stream, pixels=False)
        values = {keyword: dataset.get(keyword) for keyword in keywords}
        return {key: str(value).strip() for key, value in values.items() if value not in (None, "")}
    except Exception:
        return {}


def is_compressed(data: bytes) -> bool:
    try:
        syntax = _read(io.BytesIO(data), pixels=False).file_meta.TransferSyntaxUID
        return bool(syntax.is_compressed)
    except Exception:
        return False


def _frame(dataset: Dataset) -> int:
    """The frame that the scanner marked as representative, else the middle one."""
    frames = int(dataset.get("NumberOfFrames") or 1)
    marked = int(dataset.get("RepresentativeFrameNumber") or 0)
    return marked - 1 if 1 <= marked <= frames else (frames - 1) // 2


def _windowed(values: Tensor, dataset: Dataset) -> Grey:
    values = processing.apply_modality_lut(values, dataset)
    if dataset.get("VOILUTSequence"):
        bits = dataset.VOILUTSequence[0].LUTDescriptor[2]
        return stretch(processing.apply_voi(np.rint(values).astype(int), dataset), 0, 2**bits - 1)
    if dataset.get("WindowWidth") and dataset.get("WindowCenter") is not None:
        # The window's output range depends on the header; the extremes reveal it.
        with np.errstate(over="ignore"):
            black, white = processing.apply_windowing(np.array([-1e9, 1e9]), dataset)
        return stretch(processing.apply_windowing(values, dataset), black, white)
    whole = values.astype(int)
    return stretch(values, *full_range(whole if (whole == values).all() else values))


def _monochrome(stored: Tensor, dataset: Dataset) -> Grey:
    if stored.dtype.itemsize > 2:
        grey = _windowed(stored, dataset)
    else:  # work on each possible value once, not on millions of pixels
        low, high = int(stored.min()), int(stored.max())
        levels = np.arange(low, high + 1)
        table = np.zeros(2**16, np.uint8)
        table[levels] = _windowed(levels, dataset)
        grey = np.empty(stored.shape, np.uint8)
        for top in range(0, len(stored), _STRIP):  # NumPy widens every index to 8 bytes first
            np.take(table, stored[top : top + _STRIP], out=grey[top : top + _STRIP], mode="wrap")
    return 255 - grey if dataset.PhotometricInterpretation == "MONOCHROME1" else grey


def _tissue_regions(dataset: Dataset) -> list[Dataset]:
    """Regions that overrun the image were written before it was resized, and mean nothing now."""
    return [
        region
        for region in dataset.get("SequenceOfUltrasoundRegions") or []
        if region.get("RegionSpatialFormat") == _TWO_DIMENSIONAL
        and region.get("RegionLocationMinX0", 0) < region.get("RegionLocationMaxX1", 0)
        and region.get("RegionLocationMinY0", 0) < region.get("RegionLocationMaxY1", 0)
        and region.RegionLocationMaxX1 <= dataset.Columns
        and region.RegionLocationMaxY1 <= dataset.Rows
    ]


def _spacing(dataset: Dataset, regions: list[Dataset]) -> Spacing | None:
    found: set[Spacing] = {
        (10 * abs(region.get("PhysicalDeltaY") or 0), 10 * abs(region.get("PhysicalDeltaX") or 0))
        for region in regions
        if region.get("PhysicalUnitsXDirection") == _CENTIMETRES
    }
    stated = np.ravel(dataset.get("PixelSpacing") or dataset.get("ImagerPixelSpacing") or [])
    if not found and len(stated) == 2:
        found = {(float(stated[0]), float(stated[1]))}
    spacing = found.pop() if len(found) == 1 else None  # panes at two zooms have no one spacing
    return spacing if spacing and min(spacing) > 0 else None


def decode(data: bytes) -> Picture:
    dataset = _read(io.BytesIO(data), pixels=True)
    if "PixelData" not in dataset:
        raise UserError("a DICOM file without an image, such as a report, or one that is cut short")
    check_size(dataset.Rows, dataset.Columns)
    stored = pixel_array(dataset, index=_frame(dataset))
    if dataset.PhotometricInterpretation == "PALETTE COLOR":
        stored = processing.apply_color_lut(stored, dataset)[..., :3]
    if stored.ndim == 2:
        pixels = _monochrome(stored, dataset)
    else:
        pixels = stored if stored.dtype == np.uint8 else stretch(stored, *full_range(stored))
    regions = _tissue_regions(dataset)
    tissue = None
    if regions:
        tissue = (
            min(region.get("RegionLocationMinY0", 0) for region in regions),
            max(region.RegionLocationMaxY1 for region in regions) + 1,
            min(region.get("RegionLocationMinX0", 0) for region in regions),
            max(region.RegionLocationMaxX1 for region in regions) + 1,
        )
    return Picture(pixels, spacing=_spacing(dataset, regions), tissue=tissue)
