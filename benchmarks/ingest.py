"""Ingest beside a plain loop that does the same work.

python benchmarks/ingest.py BUSI_FOLDER
"""

import argparse
import hashlib
import statistics
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pydicom
from PIL import Image

from lesionflow import hardware
from lesionflow.datasets.marks import has_doppler
from lesionflow.datasets.phantoms import Scanner, phantom
from lesionflow.datasets.scan_area import crop_to_scan
from lesionflow.datasets.source import Source
from lesionflow.study.ingesting import ingest_source
from measuring import machine


def decoded(path: Path) -> Image.Image:
    if path.suffix != ".dcm":
        with Image.open(path) as image:
            image.load()
            return image
    dataset = pydicom.dcmread(path)
    return Image.fromarray(dataset.pixel_array)


def windowed(path: Path) -> Image.Image:
    if path.suffix != ".dcm":
        return decoded(path)
    dataset = pydicom.dcmread(path)
    values = pydicom.pixels.apply_modality_lut(dataset.pixel_array, dataset)
    values = pydicom.pixels.apply_voi_lut(values, dataset) * (255 / (2**dataset.BitsStored - 1))
    return Image.fromarray(values.round().astype(np.uint8))


def plain_loop(files: list[Path], out: Path) -> None:
    """Decode, crop and flag with lesionflow's own functions, join the masks, hash and save."""
    masks: dict[str, list[Path]] = {}
    for path in files:
        masks.setdefault(path.stem.partition("_mask")[0], []).append(path)
    for number, (image, *own) in enumerate(sorted(paths) for paths in masks.values()):
        picture = windowed(image)
        if picture.mode == "RGB":
            has_doppler(np.asarray(picture))
        area = crop_to_scan(np.asarray(picture.convert("L")))
        arrays = [area.pixels]
        if own:
            union = np.any([np.asarray(decoded(path).convert("L")) > 0 for path in own], axis=0)
            height, width = area.pixels.shape
            arrays.append(union[area.top : area.top + height, area.left : area.left + width])
        for part, array in enumerate(arrays):
            hashlib.md5(array.tobytes())
            np.save(out / f"{number}-{part}.npy", array)


def decode_only(files: list[Path]) -> None:
    with ThreadPoolExecutor(hardware.jobs()) as pool:
        for _ in pool.map(lambda path: decoded(path).size, files):
            pass


def compare(label: str, folder: Path) -> None:
    files = sorted(path for path in folder.rglob("*") if path.suffix in (".png", ".dcm"))
    ways: dict[str, Callable[[Path], None]] = {
        "lesionflow": lambda out: ingest_source(folder, Source(), None, out),
        "plain loop": lambda out: plain_loop(files, out),
        "decoding alone": lambda out: decode_only(files),
    }
    seconds: dict[str, list[float]] = {name: [] for name in ways}
    for _ in range(3):
        for name, way in ways.items():
            with tempfile.TemporaryDirectory() as out:
                start = time.perf_counter()
                way(Path(out))
                seconds[name].append(time.perf_counter() - start)
    ours, plain, bare = map(statistics.median, seconds.values())
    print(
        f"{label}: {ours:.2f} s; plain loop {plain:.2f} s ({plain / ours:.2f} times ours); "
        f"decoding alone on all cores {bare:.2f} s (ours is {ours / bare:.2f} times that)",
        flush=True,
    )


def write_dicom(folder: Path, count: int, size: tuple[int, int]) -> Path:
    """Simulated scans in 12 bits, with a window."""
    folder.mkdir()
    for number in range(count):
        small, _ = phantom(np.random.default_rng(number), Scanner(256, 1.3, 50, 0), malignant=False)
        dataset = pydicom.Dataset()
        dataset.SOPClassUID = pydicom.uid.SecondaryCaptureImageStorage
        pixels = np.asarray(Image.fromarray(small).resize(size), np.uint16) * 16
        dataset.set_pixel_data(pixels, "MONOCHROME2", 12)
        dataset.WindowCenter, dataset.WindowWidth, dataset.PatientID = 2000, 3500, str(number)
        dataset.save_as(folder / f"{number}.dcm", enforce_file_format=True)
    return folder


def main(busi: Path, scratch: Path) -> None:
    compare("BUSI", busi)
    compare("300 DICOM files of 0.8 megapixels", write_dicom(scratch / "us", 300, (1024, 768)))
    compare("8 DICOM files of 30 megapixels", write_dicom(scratch / "mg", 8, (5000, 6000)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("busi", type=Path)
    arguments = parser.parse_args()
    print(machine())
    with tempfile.TemporaryDirectory() as name:
        main(arguments.busi.resolve(), Path(name))
