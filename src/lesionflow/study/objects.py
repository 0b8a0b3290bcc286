"""The files in DVC's cache that a dvc.lock refers to."""

import contextlib
import json
from collections.abc import Iterable, Iterator
from pathlib import Path

from ruamel.yaml import YAML


def locked_hashes(lock: bytes, stage: str | None = None) -> list[str]:
    """Of a stage's outputs, or of every stage's. A .dvc file reads as one stage."""
    content = YAML(typ="safe").load(lock) or {}
    stages = content.get("stages", {"": content})
    chosen = stages.values() if stage is None else [stages.get(stage, {})]
    return [out["md5"] for own in chosen for out in own.get("outs", []) if "md5" in out]


def cached_files(store: Path, hashes: Iterable[str]) -> Iterator[tuple[str, Path]]:
    """Those that the cache has, by hash. A folder's list of its files comes before them."""
    for own in hashes:
        if (path := store / own[:2] / own[2:]).is_file():
            inside: list[dict[str, str]] = []
            with contextlib.suppress(ValueError):
                inside = json.loads(path.read_bytes()) if own.endswith(".dir") else []
            yield own, path
            yield from cached_files(store, (entry["md5"] for entry in inside))
