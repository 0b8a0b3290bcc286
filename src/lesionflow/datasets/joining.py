"""Matching the rows of a user's table to images."""

from collections import defaultdict
from pathlib import Path

from lesionflow.datasets import naming
from lesionflow.datasets.columns import Roles, is_empty, outlines_in, read_users_table
from lesionflow.datasets.facts import Facts, side_of
from lesionflow.datasets.labels import PENDING, plain, standard_label, worst
from lesionflow.datasets.listing import Dataset, Entry, Listing, Notice
from lesionflow.datasets.outlines import MaskFile
from lesionflow.datasets.tables import Row, Table
from lesionflow.errors import UserError

Matches = dict[str, list[Row]]
_SIDE_KEYS = ("side", "Laterality", "ImageLaterality")


class _Join:
    def __init__(self, dataset: Dataset, path: Path, facts: dict[str, Facts]) -> None:
        self.source, self.facts = dataset.source, facts
        self.table: Table
        self.roles: Roles
        self.table, self.roles = read_users_table(path, dataset.source)
        self.files = naming.Finder(dataset.files.images)
        self.by_file = "file" in self.roles and not self.source.join
        self.sideless: set[str] = set()

    def cell(self, row: Row, role: str) -> str:
        text = row.cells.get(self.roles.get(role, ""), "")
        return "" if is_empty(text) else text

    def label(self, row: Row) -> str:
        return standard_label(self.cell(row, "label"), self.source.labels) or PENDING

    def _side(self, row: Row, text: str) -> str:
        """Empty for a row that holds for both sides."""
        if not (side_of(text) or is_empty(text) or plain(text) in ("b", "both", "bilateral")):
            raise UserError(
                f"{self.table.name}, row {row.number}: '{text}' is not a side. "
                "Write left, right, L, R or both."
            )
        return side_of(text)

    def _values(self, name: str, key: str) -> set[str]:
        """What an image offers for a key. An id that no header gives may be any path part."""
        if key in _SIDE_KEYS:
            return {self.facts[name]["side"]} - {""}
        if key not in ("patient", "accession") or (self.source.pattern and self.facts[name][key]):
            return {self.facts[name].get(key, "")} - {""}
        return {self.facts[name][key], *naming.folders(name), naming.stem(name)} - {""}

    def _keys(self, names: list[str]) -> dict[str, str]:
        """Each join column, with the fact that it must equal."""
        keys = {self.table.require(column): key for column, key in self.source.join.items()}
        for key in keys.values():
            if not any(self._values(name, key) for name in names):
                raise UserError(
                    f"No image has a value for '{key}' to join on. Give a DICOM keyword such as "
                    "PatientID, a field of --pattern, or patient, side or accession."
                )
        if not keys and not {"patient", "accession"} & set(self.roles):
            raise UserError(
                f"{self.table.name} has no file, patient or accession column among "
                f"{', '.join(self.table.columns.values())}. Name one with --column file=NAME, "
                "or use --join COLUMN=TAG."
            )
        roles = [role for role in ("patient", "accession", "side") if role in self.roles]
        if "patient" in roles and not any(self.facts[name]["accession"] for name in names):
            roles = [role for role in roles if role != "accession"]
        if not any(self.facts[name]["side"] for name in names):
            roles = [role for role in roles if role != "side"]
        return keys or {self.roles[role]: role for role in roles}

    def _match_files(self, names: list[str]) -> Matches:
        finder, matches = naming.Finder(names), defaultdict(list)
        for row in self.table.rows:
            found = finder.find(self.cell(row, "file"))
            for role in ("patient", "accession"):  # each patient's folder may have its own 1.png
                if len(found) > 1 and (value := self.cell(row, role)):
                    found = [name for name in found if value in self._values(name, role)] or found
            if len(found) > 1:
                raise UserError(
                    f"{self.table.name}, row {row.number}: '{self.cell(row, 'file')}' is "
                    f"ambiguous, as it fits {found[0]} and {found[1]}. Write the file's whole path."
                )
            for name in found:
                matches[name].append(row)
        return matches

    def _match_keys(self, names: list[str]) -> Matches:
        keys = self._keys(names)
        first = next((c for c, key in keys.items() if key not in _SIDE_KEYS), next(iter(keys)))

        def wanted(row: Row, column: str) -> str:
            text = row.cells.get(column, "")
            if keys[column] in _SIDE_KEYS:
                return self._side(row, text)
            return text[:10].replace("-", "") if keys[column].endswith("Date") else text

        def fits(row: Row, name: str, column: str) -> bool:
            either_side = keys[column] in _SIDE_KEYS and not wanted(row, column)
            return either_side or wanted(row, column) in self._values(name, keys[column])

        if set(keys.values()) & set(_SIDE_KEYS):
            self.sideless = {name for name in names if not self.facts[name]["side"]}
        index = defaultdict(list)
        for row in self.table.rows:
            index[wanted(row, first)].append(row)
        matches = {}
        for name in names:
            near = [row for value in self._values(name, keys[first]) for row in index[value]]
            rows = [row for row in near if all(fits(row, name, column) for column in keys)]
            matches[name] = sorted(rows, key=lambda row: row.number)
        return matches

    def match(self, names: list[str]) -> Matches:
        return self._match_files(names) if self.by_file else self._match_keys(names)

    def _check_agreement(self, name: str, rows: list[Row]) -> None:
        """Rows may differ in label only where each is a different lesion on a named image."""
        labels_of = defaultdict(set)
        for row in rows:
            drawn = tuple(outlines_in(row, self.roles, self.files))
            lesion = (self.cell(row, "lesion"), drawn) if self.by_file else None
            labels_of[lesion].add(self.label(row))
        labels = max(labels_of.values(), key=len)
        patients = {self.cell(row, "patient") for row in rows} - {""}
        if len(labels) > 1 or len(patients) > 1:
            raise UserError(
                f"The join is ambiguous: {name} matches rows "
                f"{', '.join(str(row.number) for row in rows)} of {self.table.name}, which say "
                f"{' and '.join(sorted(patients if len(patients) > 1 else labels))}. Correct the "
                "rows, or tell them apart with a side, accession or file column, or with --join."
            )

    def fill(self, entry: Entry, rows: list[Row]) -> None:
        self._check_agreement(entry.file, rows)
        if "label" in self.roles:
            entry.label = worst(map(self.label, rows))
        row = next((row for row in rows if self.label(row) == entry.label), rows[0])
        entry.patient = self.cell(row, "patient") or entry.patient
        entry.lesion = " ".join(filter(None, (self.cell(row, "side"), self.cell(row, "lesion"))))
        drawn = [one for own in rows for one in outlines_in(own, self.roles, self.files)]
        if any(isinstance(one, MaskFile) for one in drawn) or not entry.outlines:
            entry.outlines = drawn
        spent = [key for role, key in self.roles.items() if role not in ("side", "accession")]
        entry.kept |= self.table.rest(row, *spent)


def join_table(listing: Listing, dataset: Dataset, path: Path, facts: dict[str, Facts]) -> None:
    """Give the entries their rows' labels, patients, outlines and other columns."""
    join = _Join(dataset, path, facts)
    table = join.table
    if "label" not in join.roles and not any(entry.label for entry in listing.entries):
        raise UserError(
            f"{table.name} has no label column among {', '.join(table.columns.values())}. "
            "Name it with --column label=NAME."
        )
    drawn = (one for row in table.rows for one in outlines_in(row, join.roles, join.files))
    masks = {one.name for one in drawn if isinstance(one, MaskFile)}
    listing.used |= masks
    listing.entries = [entry for entry in listing.entries if entry.file not in masks]
    matches = join.match([entry.file for entry in listing.entries])
    for entry in listing.entries:
        if rows := matches.get(entry.file):
            join.fill(entry, rows)
        else:
            why = ": the image does not say its side" if entry.file in join.sideless else ""
            entry.reason = entry.reason or f"no row in the table{why}"
    matched = {row.number for rows in matches.values() for row in rows}
    if not matched:
        example = ", ".join(table.rows[0].cells.values())[:120] if table.rows else "missing"
        raise UserError(
            f"No row of {table.name} matches an image. Its first row is: {example}. The first "
            f"image is {next(iter(facts))}. Ids must be equal as text; see --join and --pattern."
        )
    for row in table.rows:
        if row.number not in matched:
            about = " ".join(filter(None, (join.cell(row, r) for r in ("file", "patient", "side"))))
            listing.notices.append(Notice("unmatched row", f"row {row.number}", about))
