"""What `ingest` writes for a source: its pixels, its manifest, and what it has to say."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from pydantic import BaseModel

from lesionflow.datasets.listing import Notice
from lesionflow.study.frames import read_frame
from lesionflow.study.packs import PIXELS
from lesionflow.study.storage import read_document


class About(BaseModel, frozen=True):
    title: str
    external: bool
    organ: str
    citation: str
    caveats: list[str]
    notices: list[Notice]


@dataclass(frozen=True)
class Ingested:
    """In the manifest, `image` and `outline` are hashes of arrays in `pixels`, or empty."""

    about: About
    manifest: pd.DataFrame
    pixels: Path

    @classmethod
    def read(cls, folder: Path) -> "Ingested":
        about = read_document(folder / "about.json", About)
        return cls(about, read_frame(folder / "manifest.parquet"), folder / PIXELS)
