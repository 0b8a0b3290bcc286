"""Running the user's model file. Only training does: a bundle never needs it."""

import importlib.util
import inspect
import random
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from lesionflow.arrays import State
from lesionflow.errors import UserError, suggest
from lesionflow.methods.data import Batch, Training
from lesionflow.methods.steps import Scorer


class Live(State):
    """A state that also holds the user's fitted object, and so lasts only as long as training."""

    def __init__(self, arrays: State, scorer: Scorer, export: Callable[[Batch], State]) -> None:
        super().__init__(arrays)
        self.scorer, self.export = scorer, export


@contextmanager
def blamed(method: str) -> Iterator[None]:
    """Whatever goes wrong in the user's code is theirs to mend, so it gets a message."""
    try:
        yield
    except UserError as error:
        raise UserError(f"{method}: {error}") from None
    except (Exception, SystemExit) as error:
        file = Path(method.rpartition(":")[0]).resolve()
        frames = [
            one for one in traceback.extract_tb(error.__traceback__) if one.filename == str(file)
        ]
        where = f", line {frames[-1].lineno}" if frames else ""
        raise UserError(f"{method}{where}: {type(error).__name__}: {error!s:.600}") from None


def _run(file: Path) -> Any:
    """Its folder comes first on the path, as a script's does, so it can import its neighbours."""
    sys.dont_write_bytecode = True  # or an edit within the same second could go unseen
    sys.path.insert(0, str(file.parent))
    spec = importlib.util.spec_from_file_location(f"lesionflow_own_{file.stem}", file)
    assert spec and spec.loader
    sys.modules[spec.name] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _seed(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed)  # noqa: NPY002  # the user's code may use it
    if "torch" in sys.modules:
        sys.modules["torch"].manual_seed(seed)


def _sizes(training: Training) -> dict[str, int]:
    """What a constructor may ask for, by the names that people give it."""
    batch, sizes = training.batch, {"classes": len(training.classes)}
    if batch.blocks:
        sizes["features"] = sum(block.shape[1] for block in batch.blocks.values())
    if len(shapes := {view.shape[1:] for view in batch.views.values()}) == 1:
        sizes["channels"], _, sizes["size"] = shapes.pop()
    return {
        f"{prefix}{name}": n for name, n in sizes.items() for prefix in ("", "n_", "num_", "in_")
    }


def built(method: str, options: dict[str, Any], training: Training, seed: int) -> Any:
    """What the name stands for: an object as it is, or the result of a class or a function."""
    import torch  # noqa: F401  # so that a module made on import is seeded too

    file, _, name = method.rpartition(":")
    _seed(seed)
    module = _run(Path(file).resolve())
    if not hasattr(module, name):
        public = [own for own in vars(module) if own[0] != "_"]
        raise UserError(f"the file defines no '{name}'. {suggest(name, public)}")
    found = getattr(module, name)
    if not (inspect.isclass(found) or inspect.isfunction(found)):
        return found.set_params(**options) if options else found
    sizes = _sizes(training)
    wanted = {own: sizes[own] for own in inspect.signature(found).parameters if own in sizes}
    return found(**wanted | options)
