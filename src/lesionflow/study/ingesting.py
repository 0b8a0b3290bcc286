"""Packing a source's images and outlines, with a manifest of them."""

from pathlib import Path

import pandas as pd

from lesionflow import progress
from lesionflow.cohort.columns import KEPT
from lesionflow.datasets.files import Files
from lesionflow.datasets.listing import Dataset, Notice
from lesionflow.datasets.readers import reader_named
from lesionflow.datasets.reading import Loaded, list_source
from lesionflow.datasets.source import Source
from lesionflow.hardware import libraries_on_one_thread
from lesionflow.study.cache import Cache
from lesionflow.study.decoding import remembered_entries
from lesionflow.study.frames import write_frame
from lesionflow.study.ingested import About
from lesionflow.study.packs import PIXELS, PackWriter
from lesionflow.study.storage import write_document


def _manifest_row(loaded: Loaded) -> dict[str, object]:
    entry = loaded.entry
    row_mm, column_mm = entry.spacing or (float("nan"),) * 2
    return {
        "file": entry.file,
        "finding": entry.label,
        "patient": entry.patient,
        "lesion": entry.lesion,
        "original": entry.original,
        "modality": entry.modality,
        "reason": entry.reason,
        "image": loaded.scan_digest,
        "outline": loaded.outline_digest,
        "file_height": loaded.file_shape[0],
        "file_width": loaded.file_shape[1],
        "row_mm": row_mm,
        "column_mm": column_mm,
        "doppler": loaded.doppler,
        **{f"{KEPT}{column}": value for column, value in entry.kept.items()},
    }


@libraries_on_one_thread()
def ingest_source(
    data: Path, source: Source, table: Path | None, out: Path, cache: Cache | None = None
) -> None:
    rows = []
    with Files(data) as files, PackWriter(out / PIXELS) as pack:
        listing = list_source(Dataset(files, source, table))
        loads = remembered_entries(listing.entries, files, cache)
        for loaded in progress.track(loads, len(listing.entries), "Reading images"):
            rows.append(_manifest_row(loaded))
            if loaded.scan:
                pack.add(loaded.scan_digest, loaded.scan.pixels)
            if loaded.outline is not None:
                pack.add(loaded.outline_digest, loaded.outline)
            if fault := loaded.outline_fault:
                listing.notices.append(Notice("outline dropped", loaded.entry.file, fault))
    write_frame(out / "manifest.parquet", pd.DataFrame(rows))
    reader = reader_named(source.reader)
    about = About(
        title=reader.title,
        external=source.external,
        organ=source.organ or reader.organ,
        citation=reader.citation,
        caveats=listing.caveats,
        notices=sorted(listing.notices),
    )
    write_document(out / "about.json", about)
