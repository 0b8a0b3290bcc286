"""Keeping files that show or name patients out of git."""

from collections.abc import Iterable
from pathlib import Path

from lesionflow.study.storage import replace_file


def hide_from_git(folder: Path, rules: Iterable[str]) -> None:
    """Add the rules that the folder's .gitignore lacks. A new one hides itself too."""
    path = folder / ".gitignore"
    present = path.read_bytes().splitlines() if path.exists() else [b"/.gitignore"]
    if missing := [rule.encode() for rule in rules if rule.encode() not in present]:
        replace_file(path, b"\n".join([*present, *missing, b""]))
