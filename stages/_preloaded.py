"""Imported once by the process from which `run` forks its stages, so that none has to."""

import gc
import importlib

from ..study.recipe import RECIPE_STAGES

gc.disable()  # a quarter of the imports' time, and it finds nothing
for _kind in ("ingest", "merge", *RECIPE_STAGES, "report"):
    importlib.import_module(f"{__package__}.{_kind}")
gc.freeze()
gc.enable()
