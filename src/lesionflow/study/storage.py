"""Writing files whole, and JSON documents that carry a format version."""

import json
import os
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel

from lesionflow.errors import UserError

FORMAT = 1
Document = TypeVar("Document", bound=BaseModel)


def replace_file(path: Path, content: bytes) -> None:
    """A crash leaves the old file or the new one, never part of either."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        draft.write_bytes(content)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_json(path: Path, value: object) -> None:
    replace_file(path, f"{json.dumps(value, indent=1, allow_nan=False)}\n".encode())


def write_document(path: Path, document: BaseModel) -> None:
    write_json(path, {"format": FORMAT, **document.model_dump(mode="json")})


def check_format(path: Path, found: object) -> None:
    if found != FORMAT:
        raise UserError(
            f"{path} has format {found}, and this lesionflow reads {FORMAT}. Upgrade lesionflow."
        )


def read_document(path: Path, kind: type[Document]) -> Document:
    try:
        content = json.loads(path.read_bytes())
        check_format(path, content.pop("format"))
        return kind.model_validate(content)
    except (OSError, ValueError, KeyError, AttributeError, TypeError) as error:
        raise UserError(f"{path} is missing or damaged ({error!s:.300}).") from error
