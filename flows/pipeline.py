"""Asking DVC what is stale, and keeping its inputs in order."""

import io
import logging
import shutil
from collections.abc import Iterator, Sequence
from contextlib import chdir, contextmanager, redirect_stderr
from pathlib import Path
from typing import Any

from .. import progress
from ..errors import UserError
from ..study.layout import Layout
from ..study.migration import migrate_pipeline
from ..study.objects import cached_files, locked_hashes
from ..study.params import Params
from ..study.storage import replace_file
from .dvc_hooks import Runner, commands_given_to, parse_each_text_once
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
            yield change.replace("changed checksum", "its command changed")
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
    """DVC's stages are read once, since that takes longer than many of them do to run."""

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._opened: Any = None
        self._stages: dict[str, Any] = {}

    def _open(self) -> None:
        from dvc.exceptions import DvcException
        from dvc.repo import Repo

        logging.getLogger("dvc").setLevel(logging.ERROR)
        if migrate_pipeline(self._layout.root / "dvc.yaml"):
            progress.note("dvc.yaml was brought up to date, with your stages and comments kept.")
        parse_each_text_once()
        release_dvc(self._layout)
        drop_cut_records(self._layout)
        repo = Repo(_wait_for_lock=True)
        repo.scm_context.quiet = True
        try:
            self._stages = {stage.addressing: stage for stage in repo.index.stages}
        except DvcException as error:
            repo.close()
            if set_aside(self._layout, error):
                return self._open()
            raise
        self._opened = repo

    @contextmanager
    def _repo(self) -> Iterator[Any]:
        from dvc.exceptions import DvcException

        try:
            # DVC names stages and paths relative to the working directory.
            with chdir(self._layout.root):
                if self._opened is None:
                    self._open()
                yield self._opened
        except BaseException as error:
            # A stage that failed holds its new inputs' hashes beside its old outputs'.
            self._opened = None
            if isinstance(error, DvcException):
                raise UserError(f"DVC: {error} {error.__cause__ or ''}".strip()) from error
            raise

    @contextmanager
    def _changing(self, name: str) -> Iterator[Any]:
        """A stage, which goes into dvc.lock afterwards."""
        with self._repo() as repo, repo.lock, repo.scm_context():
            yield self._stages[name]
            self._stages[name].dump(update_pipeline=False)
            self._stages[name].cmd_changed = False  # which DVC works out only when it reads

    def stale(self, stages: Sequence[str]) -> Stale:
        """Those of the stages whose own inputs or outputs have changed, in order, with reasons."""
        with self._repo() as repo:
            known = self._stages
            if missing := [name for name in stages if name not in known]:
                raise UserError(f"dvc.yaml has no stage {missing[0]}. Restore it from git.")
            new = {name for name in stages if not any(out.hash_info for out in known[name].outs)}
            with repo.lock:
                changes = {own: known[own].status().get(own) for own in stages if own not in new}
        return {
            name: NEVER_RUN if name in new else list(_reasons(name, changes[name]))
            for name in stages
            if name in new or changes[name]
        }

    def _repro(self, name: str, run: Runner, *, force: bool) -> bool:
        """Whether the stage's command ran."""
        with self._changing(name) as stage, commands_given_to(run) as commands:
            stage.run(force=force)
        return bool(commands)

    def reproduce(self, name: str, run: Runner) -> None:
        """As `dvc repro --single-item`, but `run` starts the command.

        A stage that DVC restored, or tried to, is run after all if the cached copy was damaged.
        """
        try:
            if self._repro(name, run, force=False) or not self.drop_damaged(name):
                return
        except UserError:
            if not self.drop_damaged(name):
                raise
        progress.note(f"DVC's cache held a damaged output of {name}, so it is made again.")
        self._repro(name, run, force=True)

    def record(self, name: str) -> None:
        """Tell DVC that a stage's outputs, as they are now, are what its present inputs give."""
        with self._changing(name) as stage:
            stage.save()
            stage.commit(relink=False)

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
        with self._repo() as repo, redirect_stderr(io.StringIO()):  # it draws a spinner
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
        for folder in layout.ingest.glob("*/"):
            if folder.name not in params.sources:
                shutil.rmtree(folder)
        for folder in layout.recipes.glob("*/"):
            if folder.name not in params.recipes:
                paths = layout.recipe(folder.name)
                paths.summary.unlink(missing_ok=True)
                shutil.rmtree(folder)
        for file in layout.explanations.glob("*.json"):
            if file.stem not in params.explain:
                file.unlink()
