"""The two places where lesionflow reaches inside DVC, which has no hook for either."""

import contextlib
import copy
import functools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple


class Command(NamedTuple):
    """As DVC would run it."""

    line: str
    folder: Path
    variables: dict[str, str]
    shell: str | None


Runner = Callable[[Command], None]
"""Raises if the command fails."""


@functools.cache
def parse_each_text_once() -> None:
    """DVC parses params.yaml anew for each stage, so its time grows as the recipes' square."""
    from dvc.utils.serialize import _yaml

    parse = _yaml.parse_yaml
    remembered = functools.lru_cache(8)(parse)

    def parse_yaml(text: str, path: str, typ: str = "safe") -> Any:
        return copy.deepcopy(remembered(text, path)) if typ == "safe" else parse(text, path, typ)

    _yaml.parse_yaml = parse_yaml


@contextlib.contextmanager
def commands_given_to(run: Runner) -> Iterator[list[str]]:
    """In place of DVC's shell. Yields a list, to which each command that runs is added."""
    from dvc.stage import run as running

    commands: list[str] = []

    def cmd_run(stage: Any, **_: object) -> None:
        variables = {"DVC_ROOT": stage.repo.root_dir, "DVC_STAGE": stage.addressing}
        for command in stage.cmd if isinstance(stage.cmd, list) else stage.cmd.splitlines():
            commands.append(command)
            run(Command(command, Path(stage.wdir), variables, running.get_executable()))

    usual, running.cmd_run = running.cmd_run, cmd_run
    try:
        yield commands
    finally:
        running.cmd_run = usual
