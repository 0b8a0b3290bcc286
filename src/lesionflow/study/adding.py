"""Recognising a folder or zip, and recording it as a source."""

import re
import unicodedata
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from lesionflow import progress
from lesionflow.datasets.files import Files
from lesionflow.datasets.labels import label_fault
from lesionflow.datasets.listing import Dataset, Notice
from lesionflow.datasets.readers import reader_named, recognise
from lesionflow.datasets.reading import list_source
from lesionflow.datasets.source import Source
from lesionflow.errors import UserError
from lesionflow.reporting.contact_sheet import ContactSheet
from lesionflow.schema import explain
from lesionflow.study.cache import Cache
from lesionflow.study.decoding import remembered_entries
from lesionflow.study.ignoring import hide_from_git
from lesionflow.study.layout import Layout
from lesionflow.study.params_file import ParamsFile


@dataclass
class Survey:
    """What a source holds."""

    name: str
    title: str
    external: bool
    images: int = 0
    labels: Counter[str] = field(default_factory=Counter)
    outlined: int = 0
    patients: int = 0
    caveats: list[str] = field(default_factory=list)
    notices: list[Notice] = field(default_factory=list)
    contact_sheet: str | None = None


def default_name(path: Path) -> str:
    stem = unicodedata.normalize("NFKD", path.resolve().name.removesuffix(".zip"))
    words = re.findall("[a-z0-9_]+", stem.encode("ascii", "ignore").decode().lower())
    name = "-".join(words)[:56]
    return name if name[:1].isalpha() and name != "all" else f"source-{name}".strip("-")


def describe_source(
    path: Path, table: Path | None, options: dict[str, Any]
) -> tuple[Source, Path | None]:
    """The source's params, and its table: the given one, or a public one lying beside or above."""
    with Files(path) as files:
        options = {key: value for key, value in options.items() if value}
        try:
            source = Source(**{"reader": options.get("reader") or recognise(files), **options})
        except ValidationError as error:
            raise UserError(explain(error)) from error
        pattern = reader_named(source.reader).own_table
        if table is None and pattern and not files.called(pattern):
            nearby = (one for folder in path.resolve().parents[:2] for one in folder.glob(pattern))
            table = next(nearby, None)
    if table is None and (source.columns or source.join or source.sheet):
        raise UserError("--column, --join and --sheet describe a table. Give it with --table.")
    return source, table


def _survey(
    name: str, dataset: Dataset, task: list[str], sheet: ContactSheet | None, cache: Cache | None
) -> Survey:
    listing = list_source(dataset)
    title = reader_named(dataset.source.reader).title
    survey = Survey(name, title, dataset.source.external, len(listing.entries))
    survey.caveats, survey.notices = listing.caveats, listing.notices
    patients = set()
    loads = remembered_entries(listing.entries, dataset.files, cache)
    for loaded in progress.track(loads, survey.images, name):
        entry = loaded.entry
        if sheet:
            sheet.add(loaded, survey.images)
        if reason := entry.reason or label_fault(entry.label, task):
            kind, _, detail = reason.partition(": ")
            survey.notices.append(Notice(kind, entry.file, detail))
        else:
            survey.labels[entry.label] += 1
            survey.outlined += loaded.outline is not None
            patients.add(entry.patient)
        if loaded.outline_fault:
            survey.notices.append(Notice("outline dropped", entry.file, loaded.outline_fault))
    survey.patients = len(patients - {""})
    return survey


def _link(link: Path, target: Path) -> None:
    if link.exists() and link.resolve() == target.resolve():
        return
    if link.exists() and not link.is_symlink():
        raise UserError(f"{link} is in the way. Move it, or choose another name with --name.")
    link.parent.mkdir(exist_ok=True)
    link.unlink(missing_ok=True)
    try:
        link.symlink_to(target.resolve(), target_is_directory=target.is_dir())
    except OSError as error:
        raise UserError(
            f"Cannot make the link {link} ({error.strerror}). On Windows, turn on Developer Mode. "
            f"Or move {target} to that place, and add it from there."
        ) from error


def _hide_from_git(layout: Layout, path: Path) -> None:
    """Scans or a table kept inside the study would otherwise go in with the next `git add`."""
    if path.is_relative_to(layout.root) and not path.is_relative_to(layout.data):
        rule = "/" + re.sub(r"([][*?\\ ])", r"\\\1", path.relative_to(layout.root).as_posix())
        hide_from_git(layout.root, [rule])


def add_source(
    layout: Layout,
    path: Path,
    *,
    name: str | None = None,
    table: Path | None = None,
    dry_run: bool = False,
    **options: Any,
) -> Survey:
    """Read the whole source once, then link to it. Adding it again changes only what is given."""
    if layout.root.is_relative_to(path.resolve()):
        raise UserError(f"The study lies inside {path}. Keep the study and its sources apart.")
    name, params_file = name or default_name(path), ParamsFile(layout.params)
    before, link = params_file.check(), layout.data / name
    if name in before.sources and link.exists() and link.resolve() != path.resolve():
        raise UserError(f"The source '{name}' is {link.resolve()}. Choose another with --name.")
    for other in before.sources:
        if other != name and (layout.data / other).resolve() == path.resolve():
            raise UserError(f"{path} is already in the study as '{other}'.")
    if known := before.sources.get(name):
        given = {key: value for key, value in options.items() if value}
        options = known.model_dump(exclude={"table"}) | given
        table = table or known.table_in(layout.root)
    source, table = describe_source(path, table, options)
    if table:
        source = source.model_copy(update={"table": f"data/{name}.table"})
    params_file.add_source(name, source)
    params_file.check()
    sheet, cache = (ContactSheet(), None) if dry_run else (None, Cache(layout.cache))
    with Files(path) as files:
        survey = _survey(name, Dataset(files, source, table), list(before.merge.task), sheet, cache)
    if sheet:
        page = layout.private / "previews" / f"{name}.html"
        sheet.write(page, name, survey.notices)
        survey.contact_sheet = str(page)
        return survey
    _link(link, path)
    if table and source.table:
        _link(layout.root / source.table, table)
    for own in filter(None, (path, table)):
        _hide_from_git(layout, own.resolve())
    params_file.save()
    return survey
