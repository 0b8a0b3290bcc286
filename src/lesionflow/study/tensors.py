"""Named views and feature blocks on disk: one .npy file each, read without loading it whole."""

import threading
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from lesionflow.arrays import Ints, Tensor

NPY_HEADERS = threading.Lock()
"""NumPy parses headers with `ast`, which in Python 3.11 can fail if two threads use it at once."""


def read_tensors(folder: Path, names: Iterable[str] | None = None) -> dict[str, Tensor]:
    chosen = sorted(path.stem for path in folder.glob("*.npy")) if names is None else names
    with NPY_HEADERS:
        return {name: np.load(folder / f"{name}.npy", mmap_mode="r") for name in chosen}


def write_tensors(folder: Path, tensors: Mapping[str, Tensor]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, tensor in tensors.items():
        np.save(folder / f"{name}.npy", tensor)


def write_rows(folder: Path, rows: Iterable[Mapping[str, Tensor]], count: int) -> None:
    """Stack each name's rows into its file, holding one row at a time."""
    folder.mkdir(parents=True, exist_ok=True)
    for position, row in enumerate(rows):
        for name, array in row.items():
            with (folder / f"{name}.npy").open("ab" if position else "wb") as stream:
                if not position:
                    header = np.lib.format.header_data_from_array_1_0(np.ascontiguousarray(array))
                    header["shape"] = (count, *array.shape)
                    np.lib.format.write_array_header_1_0(stream, header)
                stream.write(array.tobytes())


class _StoredRows:
    """Some rows of a tensor that stays on disk until rows, or a strip of columns, are asked for."""

    def __init__(self, folder: Path, name: str, rows: Ints) -> None:
        self._folder, self._name, self._rows = folder, name, rows
        self.shape = len(rows), *self._block().shape[1:]

    def _block(self) -> Tensor:
        """Mapped anew each time, so that what has been read does not stay resident."""
        return read_tensors(self._folder, [self._name])[self._name]

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, key: Ints | tuple[slice, slice]) -> Tensor:
        rows, columns = key if isinstance(key, tuple) else (key, slice(None))
        return self._block()[self._rows[rows], columns]

    def __array__(self, dtype: None = None, copy: None = None) -> Tensor:
        return self[:, :]


def stored_rows(folder: Path, rows: Ints) -> dict[str, Any]:
    """For a segmenter, or a chain of selectors, which loads them unless its first one streams."""
    return {name: _StoredRows(folder, name, rows) for name in read_tensors(folder)}
