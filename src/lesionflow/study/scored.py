"""The running list of configurations that have been scored on held-out data.

Each one is another chance to pick a winner by luck, so reports count them. DVC does not own the
list, because going back to an earlier configuration must not shorten it.
"""

from pathlib import Path

_HEADER = "# Hashes of the configurations scored on test, format 1\n"


def read_scored(path: Path) -> set[str]:
    lines = path.read_text("utf-8").splitlines() if path.exists() else []
    return {line for line in lines if line.isalnum()}


def record_scored(path: Path, configuration: str) -> None:
    if configuration not in read_scored(path):
        with path.open("a", encoding="utf-8") as stream:
            stream.write(f"{'' if stream.tell() else _HEADER}{configuration}\n")
