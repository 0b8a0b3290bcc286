"""The page of `add --dry-run`: each image as a model would get it, with its outline and label."""

from collections.abc import Sequence
from pathlib import Path

from lesionflow.datasets.listing import Notice
from lesionflow.datasets.reading import Loaded
from lesionflow.reporting.pages import write_page
from lesionflow.reporting.thumbnails import Tile, thumbnail

_MOST_TILES = 1000


class ContactSheet:
    """A larger source is sampled evenly."""

    def __init__(self) -> None:
        self._tiles: list[Tile] = []
        self._seen = 0

    def add(self, loaded: Loaded, total: int) -> None:
        self._seen += 1
        if loaded.scan and len(self._tiles) * total < self._seen * _MOST_TILES:
            entry = loaded.entry
            patient = f", patient {entry.patient}" if entry.patient else ""
            label = f"{entry.reason or entry.label or 'no label'}{patient}"
            self._tiles.append(
                Tile(thumbnail(loaded.scan.pixels, loaded.outline), entry.file, label)
            )

    def write(self, path: Path, name: str, notices: Sequence[Notice]) -> None:
        values = {"tiles": self._tiles, "total": self._seen, "notices": notices}
        write_page(path, "contact_sheet.html", title=f"Preview of {name}", **values)
