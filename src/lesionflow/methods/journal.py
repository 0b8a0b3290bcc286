"""Where a long fit keeps its checkpoints, and reports its progress and its curves."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

Curves = dict[str, list[float]]
"""A value for each epoch, by name."""


@dataclass(frozen=True)
class Journal:
    """By default it keeps no checkpoint and tells nobody."""

    load: Callable[[str], bytes | None] = lambda name: None
    save: Callable[[str, bytes], None] = lambda name, checkpoint: None
    report: Callable[[float], None] = lambda share: None
    """Takes the share of the work that is done."""
    curves: Curves = field(default_factory=dict)
    name: str = "network"

    def part(self, name: str, start: float = 0, end: float = 1) -> "Journal":
        """For one of several networks or phases, which takes this span of the work."""
        return replace(self, name=name, report=lambda s: self.report(start + s * (end - start)))
