"""Pairing the images and masks named on the command line."""

from collections.abc import Sequence
from itertools import zip_longest
from pathlib import Path

from lesionflow.datasets.files import Files
from lesionflow.datasets.naming import pair_masks
from lesionflow.errors import UserError, counted
from lesionflow.inference.predictions import Request


def _images_in(folder: Path) -> list[str]:
    with Files(folder) as files:
        return [name for name in files.images if (folder / name).is_file()]


def _from_folder(folder: Path, mask_folder: Path | None) -> list[Request]:
    paths = {name: folder / name for name in _images_in(folder)}
    if mask_folder:
        paths |= {f"masks/{name}": mask_folder / name for name in _images_in(mask_folder)}
    paired, _ = pair_masks(paths)
    if not paired:
        raise UserError(f"{folder} holds no PNG, JPEG, BMP, TIFF, PGM or DICOM images.")
    return [Request(paths[name], [paths[mask] for mask in masks]) for name, masks in paired.items()]


def gather(images: Sequence[Path], masks: Sequence[Path]) -> list[Request]:
    """One image takes all the masks, and several take one each. Folders are paired by name."""
    for path in (*images, *masks):
        if not path.exists():
            raise UserError(f"{path} does not exist.")
    if len(images) == 1 and images[0].is_file() and all(mask.is_file() for mask in masks):
        return [Request(images[0], masks)]
    if masks and len(masks) != len(images):
        raise UserError(
            f"Got {counted(len(images), 'image')} and {counted(len(masks), 'mask')}. Give one "
            "--mask for each image or folder, in the same order."
        )
    requests = []
    for image, mask in zip_longest(images, masks):
        if mask and mask.is_dir() != image.is_dir():
            raise UserError(f"{image} and its mask {mask} must both be files, or both folders.")
        own = [mask] if mask else []
        requests += _from_folder(image, mask) if image.is_dir() else [Request(image, own)]
    return requests
