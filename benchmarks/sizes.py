"""The inputs on which every command is timed. Only BUSI and BrEaST have guided the code."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import pydicom

from lesionflow.datasets.files import Files
from lesionflow.datasets.listing import Dataset
from lesionflow.datasets.phantoms import Scanner, write_site
from lesionflow.datasets.reading import Loaded, list_source, load_entries
from lesionflow.datasets.source import Source

_FILM = 5500  # pixels a side, which is 30 megapixels


class Inputs(NamedTuple):
    source: Path
    new: Path
    """About 1% more images, to be copied into the source."""
    site: Path
    """Other labelled cases, to calibrate on."""
    external: bool = False
    """Whether `site` is an external source too."""


def _in(folder: Path) -> Inputs:
    return Inputs(folder / "source", folder / "new", folder / "site")


def _dealt(data: Path, reader: str, counts: dict[Path, int]) -> list[tuple[Path, Loaded]]:
    """Outlined lesions, one a patient and of each class in turn, with a path for each."""
    with Files(data) as files:
        entries = list_source(Dataset(files, Source(reader=reader))).entries
        found = {
            own.entry.patient: own for own in load_entries(entries, files) if own.outline_digest
        }
    classes = [[o for o in found.values() if o.entry.label == c] for c in ("malignant", "benign")]
    homes = [home for home, count in counts.items() for _ in range(count)]
    dealt = [(home, classes[n % 2].pop()) for n, home in enumerate(homes)]
    return [(home / own.entry.label / f"case{n}", own) for n, (home, own) in enumerate(dealt)]


def small(data: Path, folder: Path) -> Inputs:
    """20 thyroid scans from DDTI."""
    for path, own in _dealt(
        data / "ddti", "ddti", dict(zip(_in(folder), (20, 1, 20), strict=False))
    ):
        path.parent.mkdir(parents=True, exist_ok=True)
        cv2.imwrite(f"{path}.png", own.scan.pixels)
        cv2.imwrite(f"{path}_mask.png", own.outline * np.uint8(255))
    return _in(folder)


def busi(data: Path, folder: Path) -> Inputs:
    """BUSI, with eight images held back, and BrEaST as an external source."""
    inputs = _in(folder)._replace(site=data / "breast-lesions-usg", external=True)
    shutil.copytree(data / "busi", inputs.source, copy_function=shutil.copyfile)
    for mask in sorted(inputs.source.rglob("[bm]*_mask.png"))[40::80]:
        (home := inputs.new / mask.parent.relative_to(inputs.source)).mkdir(
            parents=True, exist_ok=True
        )
        for file in list(mask.parent.glob(f"{mask.name.removesuffix('_mask.png')}*")):
            file.rename(home / file.name)
    return inputs


def large(_: Path, folder: Path) -> Inputs:
    """7,800 simulated scans of 256 pixels. Copies of BUSI would be found, and computed once."""
    inputs = _in(folder)
    parts = [(inputs.source / f"part{n}", 780) for n in range(10)]
    parts += [(inputs.new / "late", 78), (inputs.site, 50)]
    with ThreadPoolExecutor() as pool:
        for job in [
            pool.submit(write_site, home, Scanner(256, 1.3, 50, 0), count, 1000 + seed)
            for seed, (home, count) in enumerate(parts)
        ]:
            job.result()
    return inputs


def mammograms(mias: Path, folder: Path) -> Inputs:
    """20 films of mini-MIAS, enlarged to 30 megapixels, with grain, as 12-bit DICOM."""
    grain = np.random.default_rng(0).integers(0, 16, (_FILM, _FILM), np.uint16)
    for path, own in _dealt(mias, "mias", dict(zip(_in(folder), (20, 1, 14), strict=False))):
        path.parent.mkdir(parents=True, exist_ok=True)
        spare = [(0, max(own.outline.shape) - side) for side in own.outline.shape]
        pixels, outline = (
            cv2.resize(np.pad(one, spare), (_FILM, _FILM))
            for one in (own.scan.pixels * np.uint16(16), own.outline * np.uint8(255))
        )
        film = pydicom.Dataset()
        film.SOPClassUID = pydicom.uid.DigitalMammographyXRayImageStorageForPresentation
        film.Modality, film.PatientID = "MG", path.name
        film.set_pixel_data(pixels + grain, "MONOCHROME2", 12)
        film.save_as(f"{path}.dcm", enforce_file_format=True)
        cv2.imwrite(f"{path}_mask.png", (outline > 127) * np.uint8(255))
    return _in(folder)
