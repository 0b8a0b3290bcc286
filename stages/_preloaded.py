"""Imported once by the process from which `run` forks its stages, so that none has to."""

import gc
import importlib

gc.disable()  # a quarter of the imports' time, and it finds nothing

from ..study.code import code_of, forget_sources  # noqa: E402
from ..study.recipe import RECIPE_STAGES  # noqa: E402

for _kind in ("ingest", "merge", *RECIPE_STAGES, "report"):
    importlib.import_module(f"{__package__}.{_kind}")
    code_of(f"{__package__}.{_kind}")
forget_sources()
gc.freeze()
gc.enable()
