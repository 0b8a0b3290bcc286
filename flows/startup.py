"""The processes that a flow needs. Each takes seconds to start, so they start side by side."""

import atexit
import functools

from ..study.layout import Layout
from .forking import preload
from .prefect_settings import quieten_prefect
from .reaper import adopt_children
from .servers import Servers


@functools.cache
def start_helpers(layout: Layout) -> Servers:
    """They last until the command ends. Call it before importing Prefect, and then `wait`."""
    adopt_children()
    quieten_prefect()
    # As if on a fault, so that a store whose server never answered counts as half made.
    atexit.register((servers := Servers(layout)).__exit__, SystemExit, SystemExit(), None)
    servers.brief_prefect()
    preload(layout.root)
    return servers
