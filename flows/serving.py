"""The `serve` command's work."""

import contextlib
import ipaddress
import os
import socket
import threading
from pathlib import Path

import uvicorn

from .. import progress
from ..errors import UserError
from ..inference.predictor import load_model
from ..inference.service import Served, Shelf, create_app
from ..study.layout import Layout
from .champions import as_champion, candidates, chosen_bundle, registry_of
from .printing import show

TOKEN_VARIABLE = "LESIONFLOW_TOKEN"
_SHORTEST_TOKEN = 16
_POLL_SECONDS = 3


def _follow(shelf: Shelf, layout: Layout, recipe: str, stop: threading.Event) -> None:
    """Whatever goes wrong with a new champion, the model in hand goes on serving."""
    registry, complaint = None, ""
    while not stop.wait(_POLL_SECONDS):
        try:
            registry = registry or registry_of(layout)
            champion = registry and registry.champion(recipe)
            if registry and champion:
                about = as_champion(champion)
                if about != shelf.served.version:
                    shelf.served = Served(load_model(registry.bundle(champion)), about)
                    progress.note(f"Now serving {recipe}, {about}.")
            complaint = ""
        except Exception as error:
            if complaint != (complaint := f"{error!s:.300}"):
                progress.note(f"Still serving {shelf.served.version}: {complaint}")


def _listen(host: str, port: int) -> socket.socket:
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        listener = socket.create_server(address, family=family)
    except OSError as error:
        raise UserError(f"Cannot listen on {host}, port {port} ({error.strerror}).") from error
    # Or a reply's second packet waits 40 ms for the first to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _token(host: str) -> str | None:
    token, local = os.environ.get(TOKEN_VARIABLE), host == "localhost"
    with contextlib.suppress(ValueError):
        local = ipaddress.ip_address(host).is_loopback
    if (token or not local) and len(token or "") < _SHORTEST_TOKEN:
        raise UserError(
            f"Set {TOKEN_VARIABLE} to a secret of {_SHORTEST_TOKEN} characters or more. Serving on "
            "any address but loopback needs one."
        )
    return token or None


def serve(root: Path, model: Path | None, recipe: str | None, host: str, port: int) -> None:
    token, stop = _token(host), threading.Event()
    with _listen(host, port) as listener:
        if model:
            shelf = Shelf(Served(load_model(model), "from a bundle"))
        else:
            layout = Layout.of_study(root)
            bundle, about = chosen_bundle(layout, recipe, None)
            shelf = Shelf(Served(load_model(bundle), about))
            (name,) = candidates(layout, recipe or shelf.served.model.name)
            threading.Thread(target=_follow, args=(shelf, layout, name, stop), daemon=True).start()
        address, port = listener.getsockname()[:2]
        address = f"[{address}]" if ":" in address else address
        app = create_app(shelf, address, token)
        show(
            f"http://{address}:{port}",
            f"Serving {shelf.served.model.name}, {shelf.served.version}. Press Ctrl-C to stop.",
        )
        with contextlib.suppress(KeyboardInterrupt):
            uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])
        stop.set()
