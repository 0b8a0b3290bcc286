"""One reader per dataset layout. A module here that defines `READER` is found by its name."""

import importlib
import pkgutil
from typing import TYPE_CHECKING

from lesionflow.datasets.files import Files
from lesionflow.errors import UserError, suggest

if TYPE_CHECKING:
    from lesionflow.datasets.listing import Reader

FALLBACK = "folder"


def reader_names() -> list[str]:
    return [module.name.replace("_", "-") for module in pkgutil.iter_modules(__path__)]


def reader_module(name: str) -> str:
    if name not in reader_names():
        raise UserError(f"Unknown reader '{name}'. {suggest(name, reader_names())}")
    return f"{__name__}.{name.replace('-', '_')}"


def reader_named(name: str) -> "Reader":
    reader: Reader = importlib.import_module(reader_module(name)).READER
    return reader


def recognise(files: Files) -> str:
    """The name of the public dataset that these files are, else the reader of plain folders."""
    found = [name for name in reader_names() if reader_named(name).recognises(files)]
    if len(found) > 1:
        raise UserError(
            f"Found several datasets in one place: {', '.join(found)}. Add each one's folder on "
            "its own, or choose with --reader."
        )
    return found[0] if found else FALLBACK
