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
    atexit.register((servers := Servers(layout)).close)
    servers.brief_prefect()
    preload()
    return servers
