"""Asking DVC what is stale, and keeping its inputs in order."""

import logging
import shutil
from collections.abc import Iterator, Sequence
from contextlib import chdir, contextmanager
from pathlib import Path
from typing import Any

from ..errors import UserError
from ..study.layout import Layout
from ..study.objects import cached_files, locked_hashes
from ..study.params import Params
from ..study.storage import replace_file
from .mending import drop_cut_records, release_dvc, set_aside

Stale = dict[str, list[str]]
"""Stages in order, each with its reasons."""

NEVER_RUN = ["it has not run yet"]
NOT_CACHED = "is not cached"
_OUTPUT_STATES = {
    "modified": "was edited",
    "deleted": "is missing",
    "not in cache": NOT_CACHED,
}


def _reasons(stage: str, changes: list[Any]) -> Iterator[str]:
    for change in changes:
        if isinstance(change, str):
            yield change
            continue
        for path, state in change.get("changed deps", {}).items():
            if isinstance(state, dict):
                yield from (f"{key} changed" for key in state)
            elif "stamps" in Path(path).parts:
                yield "its data or code changed" if "ingest" in stage else "its code changed"
            else:
                yield f"{path} changed"
        for path, state in change.get("changed outs", {}).items():
            yield f"{path} {_OUTPUT_STATES.get(state, state)}"


class Pipeline:
    def __init__(self, layout: Layout) -> None:
        self._layout = layout

    @contextmanager
    def _repo(self) -> Iterator[Any]:
        from dvc.exceptions import DvcException
        from dvc.repo import Repo

        def opened() -> Any:
            repo = Repo(_wait_for_lock=True)
            repo.scm_context.quiet = True
            try:
                _ = repo.index.stages
            except DvcException as error:
                repo.close()
                if set_aside(self._layout, error):
                    return opened()
                raise
            return repo

        logging.getLogger("dvc").setLevel(logging.ERROR)
        release_dvc(self._layout)
        drop_cut_records(self._layout)
        try:
            # DVC names stages and paths relative to the working directory.
            with chdir(self._layout.root), opened() as repo:
                yield repo
        except DvcException as error:
            raise UserError(f"DVC: {error} {error.__cause__ or ''}".strip()) from error

    def stale(self, stages: Sequence[str]) -> Stale:
        """Those of the stages whose own inputs or outputs have changed, in order, with reasons."""
        with self._repo() as repo:
            known = {stage.addressing: stage for stage in repo.index.stages}
            if missing := [name for name in stages if name not in known]:
                raise UserError(f"dvc.yaml has no stage {missing[0]}. Restore it from git.")
            with repo.lock:
                changes = {name: known[name].status().get(name) for name in stages}
            new = {name for name in stages if not any(out.hash_info for out in known[name].outs)}
        return {
            name: NEVER_RUN if name in new else list(_reasons(name, own))
            for name, own in changes.items()
            if own
        }

    def record(self, stage: str) -> None:
        """Tell DVC that a stage's outputs, as they are now, are what its present inputs give."""
        with self._repo() as repo:
            repo.commit(stage, force=True, relink=False)

    def store(self) -> Path:
        """Where DVC's cache keeps its files."""
        with self._repo() as repo:
            return Path(repo.cache.local.path)

    def used_hashes(self) -> list[str]:
        """By the working tree, or by any commit or experiment."""
        with self._repo() as repo, repo.lock:
            used = repo.used_objs(all_commits=True, all_experiments=True, force=True)
            return [own.value for hashes in used.values() for own in hashes]

    def drop_damaged(self, stage: str) -> bool:
        """Whether the cache held a damaged copy of an output. DVC trusts its cache unread."""
        from dvc_data.hashfile.hash import file_md5

        lock, damaged = self._layout.root / "dvc.lock", False
        hashes = locked_hashes(lock.read_bytes(), stage) if lock.exists() else []
        for own, path in cached_files(self.store(), hashes):
            if file_md5(str(path)) != own.removesuffix(".dir"):
                path.unlink()
                damaged = True
        return damaged

    def version(self, path: Path) -> None:
        with self._repo() as repo:
            repo.add(str(path), relink=False)

    def version_cohort_files(self) -> None:
        """Hand the ledger and the overrides to DVC, and stop if one that it knows is missing."""
        from dvc_data.hashfile.hash import file_md5

        for path in (self._layout.ledger, self._layout.overrides):
            pointer = path.with_name(f"{path.name}.dvc")
            if pointer.exists() and not path.exists():
                name = path.relative_to(self._layout.root)
                raise UserError(
                    f"{name} is missing. Restore it with `dvc checkout {name}` or `dvc pull`, or "
                    f"delete {name}.dvc too if you mean to do without it."
                )
            if path.exists() and not (
                pointer.exists() and file_md5(str(path)) in pointer.read_text()
            ):
                self.version(path)

    def extend_ledger(self) -> None:
        """Keep the assignments that an up-to-date `merge` made for new groups.

        Merging again with them in the ledger would give the same outputs, so DVC is told as much.
        """
        ledger = self._layout.ledger
        extended = (self._layout.merge / ledger.name).read_bytes()
        if not ledger.exists() or ledger.read_bytes() != extended:
            replace_file(ledger, extended)
            self.version_cohort_files()
            self.record("merge")

    def prune(self, params: Params) -> None:
        """DVC leaves a removed source's or recipe's outputs, which would pass for current ones."""
        layout = self._layout
        for folder in layout.ingest.glob("*"):
            if folder.name not in params.sources:
                shutil.rmtree(folder)
        for folder in layout.recipes.glob("*"):
            if folder.name not in params.recipes:
                paths = layout.recipe(folder.name)
                paths.summary.unlink(missing_ok=True)
                shutil.rmtree(folder)
        for file in layout.explanations.glob("*.json"):
            if file.stem not in params.explain:
                file.unlink()


def waiting(stages: Sequence[str], stale: Stale) -> Stale:
    """`stale`, and the stages after them, which rerun if their inputs turn out to change."""
    found: Stale = {}
    for stage in stages:
        kind, _, name = stage.partition("@")
        upstream = [
            other
            for other in found
            if stage == "report"
            or other.startswith(("ingest", "merge"))
            or other.endswith(f"@{name}")
        ]
        if stage in stale:
            found[stage] = stale[stage]
        elif upstream and kind != "ingest":
            found[stage] = [f"waits for {upstream[-1]}"]
    return found
