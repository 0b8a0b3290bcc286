"""Serving the MLflow and Prefect UIs on loopback until interrupted."""

import contextlib
import socket
import time
from http.client import HTTPConnection
from subprocess import Popen

from ..errors import UserError
from ..reporting import mlflow_store
from ..study.layout import Layout
from .prefect_settings import configured_server, embedded_prefect
from .processes import python_module

HOST = "127.0.0.1"
_STARTUP_SECONDS = 180
_LEAN_MLFLOW = {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false", "MLFLOW_ENABLE_AI_GATEWAY": "false"}


def _free_port(wanted: int | None, usual: int) -> int:
    for port in [wanted] if wanted else [usual, 0]:
        with contextlib.suppress(OSError), socket.create_server((HOST, port)) as probe:
            return int(probe.getsockname()[1])
    raise UserError(f"Port {wanted} is in use. Choose another.")


def _healthy(port: int, path: str) -> bool:
    with contextlib.suppress(OSError), contextlib.closing(HTTPConnection(HOST, port, 5)) as server:
        server.request("GET", path)
        return server.getresponse().status == 200
    return False


def serve_uis(layout: Layout, mlflow_port: int | None, prefect_port: int | None) -> None:
    """A tool that is configured to use a server elsewhere gets no local one."""
    logs = layout.private / "logs"
    logs.mkdir(parents=True, exist_ok=True)
    servers: dict[str, tuple[Popen[str], int, str]] = {}
    lines = []
    with contextlib.ExitStack() as stack:

        def start(
            name: str, arguments: list[str], env: dict[str, str], port: int, path: str
        ) -> None:
            log = stack.enter_context((logs / f"{name}.log").open("w"))
            command = [name, *arguments, "--host", HOST, "--port", str(port)]
            process = stack.enter_context(python_module(command, layout.root, env, stdout=log))
            servers[name] = process, port, path

        def check_alive() -> None:
            for name, (process, _, _) in servers.items():
                if process.poll() is not None:
                    raise UserError(f"The {name} server stopped. See {logs / name}.log.")

        uri = mlflow_store.tracking_uri(layout)
        if not uri.startswith("http"):
            mlflow_store.mend(layout)
            port = _free_port(mlflow_port, 5000)
            arguments = ["server", "--backend-store-uri", uri, "--workers", "1"]
            arguments += ["--no-serve-artifacts", "--default-artifact-root"]
            arguments += [layout.mlflow_artifacts.as_uri()]
            start(
                "mlflow",
                arguments,
                _LEAN_MLFLOW,
                port,
                "/health",
            )
            uri = f"http://{HOST}:{port}"
        lines.append(f"MLflow:  {uri}")
        if url := configured_server():
            lines.append(f"Prefect: {url.removesuffix('/').removesuffix('/api')}")
        else:
            port, env = _free_port(prefect_port, 4200), embedded_prefect(layout)
            env["PREFECT_UI_API_URL"] = "/api"
            env["PREFECT_UI_STATIC_DIRECTORY"] = str(layout.private / "prefect" / "ui")
            start("prefect", ["server", "start"], env, port, "/api/health")
            lines.append(
                f"Prefect: http://{HOST}:{port}  password {env['PREFECT_API_AUTH_STRING']}"
            )

        deadline = time.monotonic() + _STARTUP_SECONDS
        while not all(_healthy(port, path) for _, port, path in servers.values()):
            check_alive()
            if time.monotonic() > deadline:
                raise UserError(f"The servers did not start in time. See their logs in {logs}.")
            time.sleep(0.3)
        print("\n".join([*lines, "Press Ctrl-C to stop." if servers else ""]), flush=True)
        with contextlib.suppress(KeyboardInterrupt):
            while servers:
                time.sleep(0.5)
                check_alive()
