"""Serving the MLflow and Prefect UIs until interrupted."""

import contextlib
import time

from ..study.layout import Layout
from .printing import show
from .servers import Servers


def serve_uis(layout: Layout, mlflow_port: int | None, prefect_port: int | None) -> None:
    with Servers(layout) as servers:
        lines = (
            f"MLflow:  {servers.mlflow(mlflow_port)}",
            f"Prefect: {servers.prefect(prefect_port)}",
        )
        servers.wait()
        show(*lines, "Press Ctrl-C to stop." if servers.running else "")
        with contextlib.suppress(KeyboardInterrupt):
            while servers.running:
                time.sleep(0.5)
                servers.check()
