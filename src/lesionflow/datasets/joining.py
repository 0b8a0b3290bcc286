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

    def _offered(self, names: list[str], column: str, key: str) -> dict[str, str]:
        """Each image's value for a key.

        An id may be in the header, a folder's name or the file's. One place serves the whole
        source, the one that holds the most of the table's ids, or patient 7's 1.png could be
        taken for patient 1's.
        """
        stated = {
            name: self.facts[name].get("side" if key in _SIDE_KEYS else key, "") for name in names
        }
        if key not in ("patient", "accession") or f"{{{key}}}" in (self.source.pattern or ""):
            return stated
        parts = {name: naming.folders(name) for name in names}
        places = [stated]
        for depth in range(max(map(len, parts.values()), default=0)):
            places.append({name: "".join(own[depth : depth + 1]) for name, own in parts.items()})
        places.append({name: naming.stem(name) for name in names})
        ids = {row.cells.get(column, "") for row in self.table.rows} - {""}
        if ids & set(stated.values()):
            return stated
        return max(places, key=lambda place: len(ids & set(place.values())))

    def _keys(self, names: list[str]) -> dict[str, str]:
        """Each join column, with the fact that it must equal."""
        keys = {self.table.require(column): key for column, key in self.source.join.items()}
        for column, key in keys.items():
            if not any(self._offered(names, column, key).values()):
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
        # Each patient's folder may have its own 1.png.
        images_of = defaultdict(list)
        patient_of = self._offered(names, self.roles.get("patient", ""), "patient")
        for name, patient in patient_of.items():
            images_of[patient].append(name)
        finders = {patient: naming.Finder(own) for patient, own in images_of.items() if patient}
        at_home = {
            row.number: own.find(self.cell(row, "file"))
            for row in self.table.rows
            if (own := finders.get(self.cell(row, "patient")))
        }
        # Ids can equal folder names by chance, but then few files are where they would belong.
        filed = 2 * sum(map(bool, at_home.values())) >= max(len(at_home), 1)
        for row in self.table.rows:
            reference = self.cell(row, "file")
            found = at_home.get(row.number) or finder.find(reference)
            if filed and (patient := self.cell(row, "patient")) and len(found) == 1:
                named = ("", patient, naming.stem(found[0]), *naming.folders(reference))
                if found != [reference] and patient_of[found[0]] not in named:
                    continue  # this patient's file is missing, and that one is another's
            if len(found) > 1 and at_home and row.number not in at_home:
                continue  # other patients' files of that name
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
        offered = {column: self._offered(names, column, key) for column, key in keys.items()}
        first = next((c for c, key in keys.items() if key not in _SIDE_KEYS), next(iter(keys)))

        def wanted(row: Row, column: str) -> str:
            text = row.cells.get(column, "")
            if keys[column] in _SIDE_KEYS:
                return self._side(row, text)
            return text[:10].replace("-", "") if keys[column].endswith("Date") else text

        def fits(row: Row, name: str, column: str) -> bool:
            either_side = keys[column] in _SIDE_KEYS and not wanted(row, column)
            return either_side or wanted(row, column) == offered[column][name] != ""

        if set(keys.values()) & set(_SIDE_KEYS):
            self.sideless = {name for name in names if not self.facts[name]["side"]}
        index = defaultdict(list)
        for row in self.table.rows:
            index[wanted(row, first)].append(row)
        index.pop("", None)
        return {
            name: [
                row for row in index[offered[first][name]] if all(fits(row, name, c) for c in keys)
            ]
            for name in names
        }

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
    listing.used.update(name for name in dataset.files.names if name.endswith(table.name))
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
