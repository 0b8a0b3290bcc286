"""Reading a whole source: list it, then decode each image and draw its outline."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from lesionflow.arrays import Mask
from lesionflow.datasets import outlines
from lesionflow.datasets.facts import read_facts
from lesionflow.datasets.files import Files
from lesionflow.datasets.images import decode_guarded
from lesionflow.datasets.joining import join_table
from lesionflow.datasets.labels import standard_label
from lesionflow.datasets.listing import Dataset, Entry, Listing, Notice
from lesionflow.datasets.marks import has_doppler
from lesionflow.datasets.picture import Picture
from lesionflow.datasets.prepare import Prepared, prepare
from lesionflow.datasets.readers import reader_named
from lesionflow.digests import digest
from lesionflow.errors import UserError
from lesionflow.hardware import in_threads

_MODALITIES = {"US": "ultrasound", "MG": "mammography", "OT": "", "SC": ""}


@dataclass(frozen=True)
class Loaded:
    """An entry with its pixels. Without `scan`, the entry's `reason` says what went wrong."""

    entry: Entry
    scan: Prepared | None = None
    scan_digest: str = ""
    file_shape: outlines.Shape = (0, 0)
    doppler: bool = False
    outline: Mask | None = None
    outline_digest: str = ""
    outline_fault: str = ""


def list_source(dataset: Dataset) -> Listing:
    """Every file of the source ends up as an entry, as part of one, or in a notice."""
    source, files = dataset.source, dataset.files
    reader = reader_named(source.reader)
    listing = reader.read(dataset)
    if not listing.entries:
        raise UserError(
            f"Found no images to read as {reader.title} among {len(files.names):,} files. "
            "Supported are PNG, JPEG, BMP, TIFF, PGM and DICOM."
        )
    facts = read_facts(dataset, [entry.file for entry in listing.entries])
    for entry in listing.entries:
        known = facts[entry.file]
        entry.label = standard_label(known.get("label", entry.label), source.labels)
        if source.reader == "folder" or source.pattern:
            entry.patient = known["patient"] or entry.patient
        stated = known.get("Modality", "")
        listed = source.modality or entry.modality or reader.modality
        entry.modality = listed or _MODALITIES.get(stated, stated)
        device = f"{known.get('Manufacturer', '')} {known.get('ManufacturerModelName', '')}".strip()
        from_header = {"device": device, "study_date": known.get("StudyDate", "")}
        entry.kept |= {column: value for column, value in from_header.items() if value}
    if dataset.table and not reader.own_table:
        join_table(listing, dataset, dataset.table, facts)
    listing.entries.sort(key=lambda entry: entry.file)
    drawn = (one for entry in listing.entries for one in entry.outlines)
    seen = {one.name for one in drawn if isinstance(one, outlines.MaskFile)}
    listing.notices = [notice for notice in listing.notices if notice.subject not in seen]
    seen |= listing.used | {notice.subject for notice in listing.notices}
    seen |= {entry.file for entry in listing.entries}
    images = set(files.images)
    for name in files.names:
        if name not in seen:
            why = f"not part of {reader.title}" if name in images else "not an image"
            listing.notices.append(Notice("unused file", name, why))
    if not all(entry.patient for entry in listing.entries if not entry.reason):
        some = "Some images have" if any(entry.patient for entry in listing.entries) else "It has"
        listing.caveats.append(
            f"{some} no patient ids. Only near-copies are kept together, so one patient's images "
            "may fall on both sides of a split and flatter the figures."
        )
    return listing


def load_entry(entry: Entry, read: Callable[[str], bytes]) -> Loaded:
    def picture_of(name: str) -> Picture:
        return decode_guarded(read(name))

    try:
        picture = picture_of(entry.file)
        scan = prepare(picture)
    except UserError as error:
        return Loaded(replace(entry, reason=f"unreadable: {error}"))
    shape = picture.pixels.shape[0], picture.pixels.shape[1]
    spacing = entry.spacing or picture.spacing
    if spacing and (frame := entry.spacing_frame):
        spacing = spacing[0] * frame[0] / shape[0], spacing[1] * frame[1] / shape[1]
    loaded = Loaded(
        replace(entry, spacing=spacing),
        scan,
        digest(scan.pixels),
        shape,
        doppler=picture.pixels.ndim == 3 and has_doppler(picture.pixels),
    )
    if not entry.outlines:
        return loaded
    try:
        outline = scan.cut(outlines.draw(entry.outlines, shape, picture_of))
    except UserError as error:
        return replace(loaded, outline_fault=str(error))
    if not outline.any():
        return replace(loaded, outline_fault="" if entry.label == "normal" else "the mask is empty")
    return replace(loaded, outline=outline, outline_digest=digest(outline))


def load_entries(entries: list[Entry], files: Files) -> Iterator[Loaded]:
    return in_threads(lambda entry: load_entry(entry, files.read), entries)
