"""MLflow's and Prefect's servers for a study, on loopback."""

import contextlib
import os
import socket
import sys
import time
from http.client import HTTPConnection
from subprocess import Popen

from ..errors import UserError
from ..reporting import mlflow_store
from ..study.databases import created_whole
from ..study.layout import Layout
from .prefect_settings import configured_server, embedded_prefect, prefect_database
from .processes import child
from .reaper import adopt_children
from .tracking import reachable

HOST = "127.0.0.1"
_STARTUP_SECONDS = 180
_HEALTH = {"mlflow": "/health", "prefect": "/api/health"}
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


class Servers(contextlib.ExitStack):
    """A tool that is configured to use a server elsewhere gets no local one."""

    def __init__(self, layout: Layout) -> None:
        super().__init__()
        self._layout, self._logs = layout, layout.logs
        self._starting = contextlib.ExitStack()
        self.push(self._starting)
        self.running: dict[str, tuple[Popen[str], int]] = {}

    def _start(self, name: str, module: list[str], env: dict[str, str], port: int) -> None:
        adopt_children()
        self._logs.mkdir(parents=True, exist_ok=True)
        log = self.enter_context((self._logs / f"{name}.log").open("w"))
        command = [sys.executable, "-m", *module, "--host", HOST, "--port", str(port)]
        # In a session of its own, it stays up through Ctrl-C until its clients have finished.
        process = child(command, self._layout.root, env, stdout=log, start_new_session=True)
        self.running[name] = self.enter_context(process), port

    def mlflow(self, port: int | None) -> str:
        """Returns its address."""
        layout = self._layout
        if (uri := mlflow_store.tracking_uri(layout)).startswith("http"):
            return uri
        with reachable("Nothing was started", f"Check {layout.mlflow_database}."):
            self._starting.enter_context(mlflow_store.opening(layout))
        command = ["mlflow", "server", "--backend-store-uri", uri, "--workers", "1"]
        command += ["--no-serve-artifacts", "--default-artifact-root"]
        command += [layout.mlflow_artifacts.as_uri()]
        self._start("mlflow", command, _LEAN_MLFLOW, port := _free_port(port, 5000))
        return f"http://{HOST}:{port}"

    def _prefect(self, module: list[str], settings: dict[str, str], port: int) -> dict[str, str]:
        """Returns the environment that makes a process its client."""
        env = embedded_prefect(self._layout)
        self._starting.enter_context(created_whole(prefect_database(self._layout)))
        self._start("prefect", module, env | settings, port)
        return env | {"PREFECT_API_URL": f"http://{HOST}:{port}/api"}

    def prefect(self, port: int | None, *, adopt: bool = False) -> str:
        """Returns its address and password. With `adopt`, this process becomes its client."""
        if url := configured_server():
            return url.removesuffix("/").removesuffix("/api")
        pages = {"PREFECT_UI_API_URL": "/api"}
        pages["PREFECT_UI_STATIC_DIRECTORY"] = str(self._layout.private / "prefect" / "ui")
        env = self._prefect(["prefect", "server", "start"], pages, port := _free_port(port, 4200))
        if adopt:
            os.environ.update(env)
        return f"http://{HOST}:{port}  password {env['PREFECT_API_AUTH_STRING']}"

    def brief_prefect(self) -> None:
        """One for this process's flows alone. It starts sooner, having no pages and no cron."""
        if not configured_server():
            module, port = [f"{__package__}.prefect_server"], _free_port(None, 0)
            os.environ.update(self._prefect(module, {"PREFECT_UI_ENABLED": "0"}, port))
            # Or a server that has been killed leaves minutes of tries to reach it.
            os.environ.setdefault("PREFECT_CLIENT_MAX_RETRIES", "2")

    def check(self) -> None:
        for name, (process, _) in self.running.items():
            if process.poll() is not None:
                log = self._logs / f"{name}.log"
                last = log.read_text("utf-8", "replace").strip().rpartition("\n")[2]
                raise UserError(f"The {name} server stopped ({last:.200}). See {log}.")

    def wait(self) -> None:
        """Until they all answer."""
        deadline = time.monotonic() + _STARTUP_SECONDS
        while not all(_healthy(port, _HEALTH[name]) for name, (_, port) in self.running.items()):
            self.check()
            if time.monotonic() > deadline:
                raise UserError(
                    f"The servers did not start in time. See their logs in {self._logs}."
                )
            time.sleep(0.05)
        self._starting.close()
