"""Many arrays in one .npz file, each under the hash of its content."""

import io
import zipfile
from collections.abc import Iterable
from pathlib import Path
from typing import Self

import numpy as np

from lesionflow.arrays import Tensor
from lesionflow.study.tensors import NPY_HEADERS

PIXELS = "pixels.npz"
"""A source's pack of images and outlines."""


class PackWriter:
    """Writes as it goes, so memory stays flat. The same arrays give the same bytes."""

    def __init__(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self._archive = zipfile.ZipFile(path, "w")
        self._written: set[str] = set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._archive.close()

    def add(self, key: str, array: Tensor) -> None:
        """Masks take a bit a pixel. Images are not compressed: speckle hardly would be."""
        if key in self._written:
            return
        self._written.add(key)
        is_mask = array.dtype == bool
        stored = np.packbits(array, axis=1) if is_mask else np.ascontiguousarray(array)
        member = zipfile.ZipInfo(f"{key}.{array.shape[1]}.npy" if is_mask else f"{key}.npy")
        with self._archive.open(member, "w") as stream:
            np.lib.format.write_array_header_1_0(
                stream, np.lib.format.header_data_from_array_1_0(stored)
            )
            stream.write(stored.data)


class Packs:
    """Looks a hash up in several packs. Threads may share it."""

    def __init__(self, paths: Iterable[Path]) -> None:
        archives = [zipfile.ZipFile(path) for path in paths]
        self._homes = {
            name.partition(".")[0]: (archive, name)
            for archive in archives
            for name in archive.namelist()
        }

    def __getitem__(self, key: str) -> Tensor:
        archive, name = self._homes[key]
        stream = io.BytesIO(archive.read(name))
        with NPY_HEADERS:
            array = np.lib.format.read_array(stream)
        width = name.split(".")[1:-1]
        return np.unpackbits(array, axis=1, count=int(width[0])).view(bool) if width else array
