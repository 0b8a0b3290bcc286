"""What a reader finds in a dataset, before any image is decoded."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from lesionflow.arrays import Spacing
from lesionflow.datasets.files import Files
from lesionflow.datasets.naming import Finder
from lesionflow.datasets.outlines import Outline, Shape
from lesionflow.datasets.source import Source
from lesionflow.datasets.tables import Row, Table, read_table
from lesionflow.errors import UserError


@dataclass
class Entry:
    """One image. Empty text means unknown."""

    file: str
    label: str = ""
    patient: str = ""
    lesion: str = ""
    """Shared by a patient's images of one lesion."""
    original: str = ""
    """Shared by known copies of one picture."""
    modality: str = ""
    outlines: list[Outline] = field(default_factory=list)
    spacing: Spacing | None = None
    spacing_frame: Shape | None = None
    """The size of image that `spacing` holds for, where the file may have been resized."""
    kept: dict[str, str] = field(default_factory=dict)
    """Columns for subgroups, splits and exclusion rules. They never become features."""
    reason: str = ""
    """Why the image is left out, if it is."""


class Notice(NamedTuple):
    """Something that is not a usable image but must not vanish: a file, a table row, an outline."""

    kind: str
    subject: str
    detail: str = ""


@dataclass
class Listing:
    entries: list[Entry] = field(default_factory=list)
    notices: list[Notice] = field(default_factory=list)
    caveats: list[str] = field(default_factory=list)
    """Sentences for every report. They name no file or patient."""
    used: set[str] = field(default_factory=set)
    """Files that the reader has accounted for, besides its entries and their masks."""

    def locate(self, finder: Finder, reference: str, row: Row) -> str | None:
        """The one image that a row names. Otherwise the row is listed as unmatched."""
        found = finder.find(reference)
        if len(found) == 1:
            return found[0]
        detail = f"'{reference}' fits {len(found)} images"
        self.notices.append(Notice("unmatched row", f"row {row.number}", detail))
        return None


@dataclass(frozen=True)
class Dataset:
    """A source on disk."""

    files: Files
    source: Source
    table: Path | None = None

    def inner_table(self, name: str, columns: Sequence[str], listing: Listing) -> Table:
        listing.used.add(name)
        return _complete(read_table(self.files.read(name), name, columns), columns)

    def own_table(self, pattern: str, columns: Sequence[str], listing: Listing) -> Table:
        """A public dataset's table: the one that the user gave, or the one among its files."""
        if self.table and self.table.is_file():
            name, data = self.table.resolve().name, self.table.read_bytes()
            return _complete(read_table(data, name, columns, self.source.sheet), columns)
        if self.table or not (found := self.files.called(pattern)):
            raise UserError(
                f"The dataset's table ({self.table or pattern}) is missing. Put it in or beside "
                "the folder, or give it with --table."
            )
        return self.inner_table(found[0], columns, listing)


def _complete(table: Table, columns: Sequence[str]) -> Table:
    for column in columns:
        table.require(column)
    return table


@dataclass(frozen=True)
class Reader:
    title: str
    recognises: Callable[[Files], bool]
    read: Callable[[Dataset], Listing]
    organ: str = ""
    modality: str = ""
    citation: str = ""
    own_table: str = ""
    """A glob for the dataset's own table, where users may keep it outside the folder."""
