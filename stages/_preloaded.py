"""Imported once by the process from which `run` forks its stages, so that none has to."""

import gc
import importlib
import signal

_usual = signal.signal(signal.SIGINT, signal.SIG_DFL)  # or an early Ctrl-C prints a traceback
gc.disable()  # a quarter of the imports' time, and it finds nothing
try:
    from ..study.recipe import RECIPE_STAGES

    for _kind in ("ingest", "merge", *RECIPE_STAGES, "report"):
        importlib.import_module(f"{__package__}.{_kind}")
finally:
    gc.freeze()
    gc.enable()
    signal.signal(signal.SIGINT, _usual)
