"""CSV, TSV and Excel as people save them. Every cell is read as text."""

import csv
import datetime
import io
import re
import unicodedata
import zipfile
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import charset_normalizer
from python_calamine import CalamineWorkbook

from lesionflow.errors import UserError, suggest

MAX_TABLE_BYTES = 256 * 2**20
_HEADER_WITHIN = 50
_WORKBOOK_MAGIC = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")

Grid = list[list[str]]
csv.field_size_limit(MAX_TABLE_BYTES)


def column_key(name: str) -> str:
    """'Patient ID', 'patient_id' and 'PatientId' are one column."""
    return re.sub(r"[\W_]", "", name.casefold())


class Row(NamedTuple):
    number: int
    """As a spreadsheet shows it."""
    cells: dict[str, str]

    def get(self, column: str) -> str:
        return self.cells.get(column_key(column), "")


@dataclass(frozen=True)
class Table:
    name: str
    columns: dict[str, str]
    """Each column's key, with its heading as written."""
    rows: list[Row]

    def require(self, column: str) -> str:
        if column_key(column) not in self.columns:
            hint = suggest(column, self.columns.values())
            raise UserError(f"{self.name} has no column '{column}'. {hint}")
        return column_key(column)

    def rest(self, row: Row, *used: str) -> dict[str, str]:
        """The row's other filled cells, by heading."""
        skipped = set(map(column_key, used))
        return {self.columns[k]: cell for k, cell in row.cells.items() if cell and k not in skipped}


def _text(cell: object) -> str:
    if isinstance(cell, float) and cell.is_integer():
        cell = int(cell)
    elif isinstance(cell, datetime.date):
        cell = cell.isoformat()
    visible = re.sub("[\0\u200b\ufeff]", "", str(cell))
    return unicodedata.normalize("NFC", visible).replace("\xa0", " ").strip()


def text_of(data: bytes, name: str) -> str:
    found = charset_normalizer.from_bytes(
        data, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1, preemptive_behaviour=False
    )
    best = min(found, key=lambda match: "utf_8" not in match.could_be_from_charset, default=None)
    if best is None:
        raise UserError(f"{name} is not text. Save it as CSV UTF-8 or as an Excel workbook.")
    return str(best)


def _sheets(data: bytes, name: str, only: str | None) -> Iterator[tuple[str, Grid]]:
    try:
        if zipfile.is_zipfile(io.BytesIO(data)):
            size = sum(member.file_size for member in zipfile.ZipFile(io.BytesIO(data)).infolist())
            if size > 4 * MAX_TABLE_BYTES:
                raise UserError(
                    f"{name} unpacks to over 1 GiB. Save the sheet that you need alone."
                )
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(data))
        if only and only not in workbook.sheet_names:
            raise UserError(f"{name} has no sheet '{only}'. {suggest(only, workbook.sheet_names)}")
        for title in [only] if only else workbook.sheet_names:
            sheet = workbook.get_sheet_by_name(title, load_merged_cells=True)
            grid = [list(map(_text, row)) for row in sheet.to_python(skip_empty_area=False)]
            # A cell merged down several rows, such as a patient's id, belongs to each of them.
            for (top, left), (bottom, _) in sheet.merged_cell_ranges or []:
                for row in grid[top + 1 : bottom + 1]:
                    row[left : left + 1] = grid[top][left : left + 1]
            yield title, grid
    except (UserError, KeyboardInterrupt, GeneratorExit):
        raise
    except BaseException as error:  # a panic in the Rust reader is not an Exception
        raise UserError(f"{name} is not a readable workbook ({error}). Save it again.") from error


def _split(text: str, delimiter: str, *, strict: bool = False) -> Iterator[list[str]]:
    lines = io.StringIO(text, newline="")
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)


def _best_header(grid: Grid, expected: Collection[str]) -> tuple[int, int]:
    """How many expected columns the likeliest header row has, and which row that is."""
    counts = [len(set(map(column_key, row)) & set(expected)) for row in grid[:_HEADER_WITHIN]]
    return (max(counts), counts.index(max(counts))) if counts else (0, 0)


def _delimited(data: bytes, name: str, expected: Collection[str]) -> Grid:
    text = text_of(data, name)

    def merit(delimiter: str) -> tuple[int, int]:
        head = [row for row, _ in zip(_split(text, delimiter), range(_HEADER_WITHIN), strict=False)]
        count, position = _best_header(head, expected)
        return count, len(head[position]) if head else 0

    grid: Grid = []
    try:
        # Strictly, or a quote left open would swallow every later row.
        for row in _split(text, max(",;\t|", key=merit), strict=True):
            grid.append(list(map(_text, row)))
    except csv.Error as error:
        raise UserError(f"{name}, row {len(grid) + 1}: {error}. Check its quotes.") from error
    return grid


def _table(name: str, grid: Grid, start: int, *, delimited: bool) -> Table:
    headings = [" ".join(heading.split()) for heading in grid[start]]
    keys = [column_key(heading) or heading for heading in headings]
    if repeated := [
        h for h, key in zip(headings, keys, strict=True) if key and keys.count(key) > 1
    ]:
        raise UserError(f"{name} has more than one column called '{repeated[0]}'. Rename one.")
    rows = []
    for number, cells in enumerate(grid[start + 1 :], start + 2):
        if delimited and any(cells[len(keys) :]):
            raise UserError(
                f"{name}, row {number} has {len(cells)} cells under {len(keys)} headings. "
                "Put quotes around a cell that contains the separator."
            )
        named = {key: cell for key, cell in zip(keys, cells, strict=False) if key}
        if any(named.values()) and cells != grid[start]:
            rows.append(Row(number, named))
    return Table(name, {key: h for key, h in zip(keys, headings, strict=True) if key}, rows)


def read_table(
    data: bytes, name: str, expected: Collection[str], sheet: str | None = None
) -> Table:
    """The header is the first row, of any sheet, with the most of the `expected` column names."""
    if len(data) > MAX_TABLE_BYTES:
        raise UserError(f"{name} is over the limit of {MAX_TABLE_BYTES >> 20} MiB for a table.")
    keys = set(map(column_key, expected))
    delimited = not data.startswith(_WORKBOOK_MAGIC)
    grids = {"": _delimited(data, name, keys)} if delimited else dict(_sheets(data, name, sheet))
    headers = {title: _best_header(grid, keys) for title, grid in grids.items()}
    most = max((count for count, _ in headers.values()), default=0)
    if not most:
        first = next((row for grid in grids.values() for row in grid if any(row)), [])
        raise UserError(
            f"{name} has no header row with a known column, such as {', '.join([*expected][:3])}. "
            f"It starts with: {', '.join(first)[:200] or 'nothing'}."
        )
    titles = [title for title, (count, _) in headers.items() if count == most]
    if len(titles) > 1:
        raise UserError(
            f"{name} has tables on the sheets {', '.join(titles)}. Choose with --sheet."
        )
    return _table(name, grids[titles[0]], headers[titles[0]][1], delimited=delimited)


def number(text: str) -> float:
    """A number with a decimal point or a decimal comma. Raises ValueError for anything else."""
    text = unicodedata.normalize("NFKC", text)
    if not re.fullmatch(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d{1,2})?", text):
        raise ValueError(f"'{text}' is not a number")
    return float(text.replace(",", "."))
