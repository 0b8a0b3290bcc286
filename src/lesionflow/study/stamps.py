"""Stamps: small files that let DVC see changes in installed code and in linked data.

Each stage depends on its stamp, which holds hashes of the code that the stage runs with the
study's present params, and of any files outside DVC's view that it reads.
"""

import contextlib
import json
import os
from pathlib import Path

from lesionflow.datasets.files import walk
from lesionflow.datasets.readers import reader_module
from lesionflow.datasets.source import Source
from lesionflow.digests import digest, file_digest
from lesionflow.errors import UserError
from lesionflow.hardware import in_threads
from lesionflow.study.code import code_of, source_of, users_code
from lesionflow.study.layout import Layout
from lesionflow.study.params import Params
from lesionflow.study.recipe import RECIPE_STAGES, Recipe
from lesionflow.study.storage import write_json

Stamp = dict[str, str]
INGESTED_STAMP = "stamp.json"
_PAGES = {"merge": "audit.html", "explain": "gallery.html", "report": "report.html"}


def _content(path: Path) -> str:
    try:
        return file_digest(path)
    except OSError:
        return "unreadable"


def _status(path: str) -> tuple[int, ...]:
    try:
        found = os.stat(path)  # noqa: PTH116
    except OSError:
        return ()
    return found.st_size, found.st_mtime_ns, found.st_ctime_ns, found.st_ino


def _fingerprint(path: Path, memo: Path) -> str:
    """A hash of a file's or folder's content. Only files touched since last time are read."""
    files = dict(walk(path)) if path.is_dir() else {"": str(path)}
    known = {}
    with contextlib.suppress(OSError, ValueError):
        known = json.loads(memo.read_bytes())
    keys = {name: f"{name}{_status(file)}" for name, file in files.items()}
    if new := [name for name in files if keys[name] not in known]:
        contents = in_threads(_content, (Path(files[name]) for name in new))
        known |= {keys[name]: content for name, content in zip(new, contents, strict=True)}
        write_json(memo, {key: known[key] for key in keys.values()})
    return digest({name: known[key] for name, key in keys.items()})


def _source_stamp(layout: Layout, name: str, source: Source) -> Stamp:
    data, ingested = layout.data / name, layout.ingest / name / INGESTED_STAMP
    if not data.exists():
        # A clone that has pulled the ingested images does not need the raw ones.
        return json.loads(ingested.read_bytes()) if ingested.exists() else {"data": "absent"}
    stamp = code_of("lesionflow.stages.ingest", reader_module(source.reader))
    stamp["data"] = _fingerprint(data, layout.private / "files" / f"{name}.json")
    return stamp | ({"table": _content(layout.root / source.table)} if source.table else {})


def recipe_stamp(kind: str, name: str, recipe: Recipe, layout: Layout) -> Stamp:
    steps = list(recipe.steps_of(kind))
    stamp = code_of(f"lesionflow.stages.{kind}", *(type(step).__module__ for step in steps))
    for file in (file for step in steps for file in step.files()):
        if not (layout.root / file).is_file():
            raise UserError(
                f"recipes.{name}.{kind} names the file {file}, which does not exist. "
                "A relative path starts at the study's folder."
            )
        memo = layout.private / "files" / f"{digest(file)}.json"
        stamp[f"file {Path(file).name}"] = _fingerprint(layout.root / file, memo)
        stamp |= users_code(layout.root / file) if file.endswith(".py") else {}
    return stamp


def stamp_of(stage: str, layout: Layout, params: Params) -> Stamp:
    kind, _, name = stage.partition("@")
    if kind == "ingest":
        return _source_stamp(layout, name, params.sources[name])
    if name:
        stamp = recipe_stamp(kind, name, params.recipes[name], layout)
    else:
        stamp = code_of(f"lesionflow.stages.{kind}")
    if kind == "report" and params.promotion:
        stamp["promotion"] = "on test"
    if kind in _PAGES:
        pages = source_of("lesionflow.reporting.pages")
        assert pages
        own = "base.html", _PAGES[kind]
        stamp |= {page: _content(pages.parent / "templates" / page) for page in own}
    return stamp


def stages_of(params: Params, recipes: list[str] | None = None) -> list[str]:
    """DVC's names for an ordinary run's stages, each after all that it depends on."""
    chosen = list(params.recipes) if recipes is None else recipes
    return [
        *(f"ingest@{name}" for name in params.sources),
        "merge",
        *(f"{kind}@{name}" for name in chosen for kind in RECIPE_STAGES),
        "report",
    ]


def stamp_path(layout: Layout, stage: str) -> Path:
    return layout.stamps / f"{stage}.json"


def read_stamp(layout: Layout, stage: str) -> Stamp:
    try:
        stamp: Stamp = json.loads(stamp_path(layout, stage).read_bytes())
    except (OSError, ValueError):
        return {}
    return stamp


def write_stamps(layout: Layout, params: Params) -> None:
    stages = [*stages_of(params), *(f"explain@{name}" for name in params.explain)]
    stamps = {stage: stamp_of(stage, layout, params) for stage in stages}
    for stage, stamp in stamps.items():
        if stamp != read_stamp(layout, stage):
            write_json(stamp_path(layout, stage), stamp)
    for folder in (layout.ingest, layout.summaries, layout.explanations):
        folder.mkdir(parents=True, exist_ok=True)  # DVC fails on a missing dependency
    for path in layout.stamps.glob("*.json"):
        if path.stem not in stamps:
            path.unlink()


def missing_source(name: str) -> str:
    return (
        f"The source '{name}' has to be read, but data/{name} is missing or its link is broken. "
        f"Link it again with `lesionflow add PATH --name {name}`, or fetch it with `dvc pull`."
    )
