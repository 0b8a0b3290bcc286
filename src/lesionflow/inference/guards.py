"""Who may use the service: not another site's page, and beyond loopback only with the token."""

import secrets
from dataclasses import dataclass

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

OPEN_PATHS = {"/", "/page.js", "/health", "/openapi.json"}


@dataclass(frozen=True)
class Guard:
    """Answers before the body is read."""

    app: ASGIApp
    address: str
    token: str | None

    def _refusal(self, path: str, headers: Headers) -> tuple[int, str] | None:
        host = headers.get("host", "").lower()
        name = host if host.endswith("]") else host.rpartition(":")[0] or host
        # A rebound DNS name gives a page the same origin, but never the token.
        if not self.token and name not in ("localhost", "127.0.0.1", "[::1]", self.address):
            return 400, "The Host header is not this machine's loopback address."
        if (origin := headers.get("origin")) and origin.lower().partition("://")[2] != host:
            return 403, "Pages from another origin may not use this service."
        if self.token and path not in OPEN_PATHS:
            given = headers.get("authorization", "").encode("latin-1")
            if not secrets.compare_digest(given, f"Bearer {self.token}".encode()):
                return 401, "Send the token as 'Authorization: Bearer TOKEN'."
        return None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = scope["type"] == "http" and self._refusal(scope["path"], Headers(scope=scope))
        answer = JSONResponse({"detail": refusal[1]}, refusal[0]) if refusal else self.app
        await answer(scope, receive, send)
