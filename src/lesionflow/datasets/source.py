"""A source's section of params.yaml."""

from pathlib import Path
from typing import Literal

from pydantic import Field

from lesionflow.schema import Section

Role = Literal[
    "file", "label", "patient", "lesion", "side", "accession", "mask", "box", "circle", "polygon"
]


class Source(Section):
    """How to read the folder or zip that `data/<name>` links to."""

    reader: str = Field("folder", description="The dataset's layout")
    external: bool = Field(False, description="Score on it, and never train on it")
    organ: str | None = Field(None, description="Such as breast or thyroid")
    modality: str | None = Field(None, description="Such as ultrasound or mammography")
    table: str | None = Field(None, description="A table of labels, relative to the study")
    sheet: str | None = Field(None, description="The workbook's sheet")
    columns: dict[Role, str] = Field({}, description="The table's column for each role")
    join: dict[str, str] = Field({}, description="Columns, each with its DICOM tag or path field")
    pattern: str | None = Field(None, description="Path fields, as in {patient}/{side}/*")
    labels: dict[str, str] = Field({}, description="The source's own labels, each with its meaning")

    def table_in(self, study: Path) -> Path | None:
        return study / self.table if self.table else None
