"""A folder or zip as one list of named files. Nothing is written into it or unpacked beside it."""

import errno
import fnmatch
import os
import re
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, Self

from lesionflow.errors import UserError

MAX_FILE_BYTES = 2 * 2**30
MAX_INNER_ZIP_BYTES = 20 * 2**30
MAX_ZIP_DEPTH = 3
MAX_ZIP_MEMBERS = 2_000_000
MAX_INFLATION = 200  # real downloads reach about 20, as masks and backgrounds are mostly zeros

PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".pgm")
DICOM_SUFFIXES = (".dcm", ".dicom")
_CLUTTER = {"__macosx", "thumbs.db", "desktop.ini", "dicomdir"}
_READ_FAULTS = (OSError, EOFError, RuntimeError, ValueError, zipfile.BadZipFile, zlib.error)

Opener = Callable[[], IO[bytes]]


def _is_clutter(part: str) -> bool:
    return part.lower() in _CLUTTER or (part.startswith((".", "~$")) and part != "..")


def _open_file(path: Path) -> IO[bytes]:
    return path.open("rb")


def has_dicom_magic(head: bytes) -> bool:
    return head[128:132] == b"DICM"


def walk(root: Path) -> Iterator[tuple[str, str]]:
    """Each file under a folder: its name there, and its path. Links are followed, but no circle.

    Paths stay text, since making `Path`s took most of the time that `status` spends here.
    """

    def visit(folder: str, real: str, prefix: str, above: set[str]) -> Iterator[tuple[str, str]]:
        try:
            children = sorted(os.scandir(folder), key=lambda child: child.name)
        except OSError as error:
            raise UserError(f"Cannot list {folder}: {error.strerror}.") from error
        for child in (own for own in children if not _is_clutter(own.name)):
            name = prefix + os.fsencode(child.name).decode(errors="backslashreplace")
            if child.is_dir():
                place = (
                    os.path.realpath(child) if child.is_symlink() else real + os.sep + child.name
                )
                if place not in above:
                    yield from visit(child.path, place, f"{name}/", above | {place})
            elif child.is_file() or child.is_symlink():
                yield name, child.path

    return visit(str(root), real := os.path.realpath(root), "", {real})


class Files:
    """Names use `/`. A zip inside the source reads as a folder, unless images lie beside it."""

    def __init__(self, path: Path) -> None:
        self._closing = ExitStack()
        self._files: dict[str, tuple[int, Opener]] = {}
        self._inner_bytes = 0
        if not path.exists():
            raise UserError(f"{path} does not exist. Give a folder or a zip file.")
        with self._closing:
            if path.is_dir():
                for name, file in ((name, Path(own)) for name, own in walk(path)):
                    size = file.stat().st_size if file.exists() else 0
                    self._files[name] = size, partial(_open_file, file)
                self._open_inner_zips(list(self._files), 1)
            else:
                self._add_zip(path.resolve().name, "", partial(_open_file, path), 1)
            self._closing = self._closing.pop_all()
        self.names = sorted(self._files)
        self.images = [name for name in self.names if self._is_image(name)]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.close()

    def _is_image(self, name: str) -> bool:
        if name.lower().endswith(PICTURE_SUFFIXES + DICOM_SUFFIXES):
            return True
        try:
            with self.open(name) as stream:
                return has_dicom_magic(stream.read(132))
        except (UserError, *_READ_FAULTS):
            return False

    def _open_inner_zips(self, names: list[str], depth: int) -> None:
        archives = [name for name in names if name.lower().endswith(".zip")]
        if archives and not any(map(self._is_image, names)):
            for name in archives:
                self._add_zip(name, f"{name}/", self._files.pop(name)[1], depth)

    def _add_zip(self, label: str, prefix: str, opener: Opener, depth: int) -> None:
        if depth > MAX_ZIP_DEPTH:
            raise UserError(f"{label} is nested over {MAX_ZIP_DEPTH} zips deep. Unpack it first.")
        try:
            stream = self._closing.enter_context(opener())
            if isinstance(stream, zipfile.ZipExtFile):  # seeking in it inflates it from the start
                inner, stream = stream, self._closing.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
                shutil.copyfileobj(inner, stream)
            packed = stream.seek(0, os.SEEK_END)
            archive = self._closing.enter_context(zipfile.ZipFile(stream))
        except _READ_FAULTS as error:
            if getattr(error, "errno", None) == errno.EMFILE:
                raise UserError(
                    "The source has more zips than can be open at once. Unpack them, or raise "
                    "the limit with `ulimit -n`."
                ) from error
            raise UserError(f"{label} is not a folder or a readable zip file: {error}.") from error
        members = archive.infolist()
        size = sum(member.file_size for member in members)
        self._inner_bytes += sum(m.file_size for m in members if m.filename.lower()[-4:] == ".zip")
        if (
            len(members) > MAX_ZIP_MEMBERS
            or size > max(MAX_INFLATION * packed, 2**30)
            or self._inner_bytes > MAX_INNER_ZIP_BYTES
        ):
            raise UserError(
                f"{label} would unpack to {len(members):,} files and {size / 2**30:.1f} GiB. The "
                f"limits are {MAX_ZIP_MEMBERS:,} files, {MAX_INFLATION} times the zip's size, and "
                f"{MAX_INNER_ZIP_BYTES >> 30} GiB of zips within zips. If it is real, unpack it."
            )
        added = []
        for member in members:
            inside = PurePosixPath(member.filename.replace("\\", "/"))
            if inside.is_absolute() or ".." in inside.parts:
                raise UserError(f"{label} holds '{inside}', which points outside it. Repack it.")
            if not member.is_dir() and not any(map(_is_clutter, inside.parts)):
                added.append(f"{prefix}{inside}")
                self._files[added[-1]] = member.file_size, partial(archive.open, member)
        self._open_inner_zips(added, depth + 1)

    def open(self, name: str) -> IO[bytes]:
        if name not in self._files:
            raise UserError(f"{name} is missing")
        size, opener = self._files[name]
        if size > MAX_FILE_BYTES:
            raise UserError(f"{name} is over the limit of {MAX_FILE_BYTES >> 30} GiB a file")
        try:
            return opener()
        except _READ_FAULTS as error:
            cause = error.strerror if isinstance(error, OSError) else "encrypted or damaged"
            raise UserError(f"{name} cannot be opened ({cause})") from error

    def read(self, name: str) -> bytes:
        try:
            with self.open(name) as stream:
                return stream.read()
        except _READ_FAULTS as error:
            raise UserError(f"{name} cannot be read ({error})") from error

    def called(self, pattern: str) -> list[str]:
        """The files whose last path parts match a glob, in any case."""
        depth, glob = pattern.count("/") + 1, re.compile(fnmatch.translate(pattern), re.IGNORECASE)
        return [name for name in self.names if glob.match("/".join(name.split("/")[-depth:]))]
