"""The errors that a command reports without a traceback."""

import difflib
from collections.abc import Iterable


class UserError(Exception):
    """Names the file, row or key, what was found there, and the remedy."""


class StageCrashed(Exception):
    """A stage ended in a way that is not the user's mistake."""


def suggest(word: str, choices: Iterable[str]) -> str:
    """The nearest valid choice, if there is one, followed by all of them."""
    valid = sorted(choices)
    nearest = difflib.get_close_matches(word, valid, n=1)
    hint = f"Did you mean '{nearest[0]}'? " if nearest else ""
    return f"{hint}Choices: {', '.join(valid) or 'none'}."


def counted(count: int, noun: str) -> str:
    """'1 image', '2 images'."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
