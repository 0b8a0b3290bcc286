"""The `clean` command's work."""

import shutil
from collections.abc import Iterator
from pathlib import Path

import diskcache

from .. import progress
from ..study.layout import Layout
from ..study.locking import locked
from ..study.objects import cached_files, locked_hashes
from .champions import registry_of
from .pipeline import Pipeline
from .tracking import reachable


def _size(path: Path) -> int:
    return sum(file.stat().st_size for file in path.rglob("*") if file.is_file())


def _pinned(layout: Layout) -> Iterator[str]:
    """What frozen results and registered models were made from."""
    folders = list(layout.frozen.glob("*/inputs"))
    with reachable("Nothing was removed"):
        if registry := registry_of(layout):
            folders += registry.every_inputs()
    for folder in folders:
        for file in (*folder.glob("dvc.lock"), *folder.glob("*.dvc")):
            yield from locked_hashes(file.read_bytes())


def _unused_objects(layout: Layout) -> list[Path]:
    pipeline = Pipeline(layout)
    if not (store := pipeline.store()).resolve().is_relative_to(layout.root):
        progress.note("DVC's cache lies outside the study and may be shared, so it is left alone.")
        return []
    used = {path for _, path in cached_files(store, [*pipeline.used_hashes(), *_pinned(layout)])}
    return [path for path in store.glob("??/*") if path not in used]


def clean(layout: Layout, keep_gigabytes: float, *, dry_run: bool) -> dict[str, int]:
    """The bytes freed, by kind."""
    with locked(layout):
        objects, cache = _unused_objects(layout), diskcache.Cache(layout.cache)
        scratch = [layout.sweeps / "work", layout.models, layout.private / "freezing"]
        before, keep = cache.volume(), int(keep_gigabytes * 1e9)
        freed = {
            "dvc_cache": sum(path.stat().st_size for path in objects),
            "side_cache": max(before - keep, 0),
            "scratch": sum(map(_size, scratch)),
        }
        if dry_run:
            return freed
        for path in objects:
            path.chmod(0o600)  # Windows will not delete a read-only file
            path.unlink()
        for folder in scratch:
            shutil.rmtree(folder, ignore_errors=True)
        cache.reset("size_limit", keep, update=False)
        cache.cull()
        return freed | {"side_cache": max(before - cache.volume(), 0)}
