"""Prefect's settings for a study. They must be in the environment before Prefect is imported."""

import os
import secrets
from pathlib import Path
from urllib.parse import quote

from ..study.layout import Layout


def prefect_database(layout: Layout) -> Path:
    return layout.private / "prefect" / "prefect.db"


def embedded_prefect(layout: Layout) -> dict[str, str]:
    """A store inside the study, behind a server that needs a secret and trusts no other origin."""
    home = prefect_database(layout).parent
    home.mkdir(parents=True, exist_ok=True)
    database = quote(prefect_database(layout).as_posix(), safe="/:")
    secret = f"lesionflow:{secrets.token_urlsafe(12)}"
    return {
        "PREFECT_HOME": str(home),
        "PREFECT_SERVER_DATABASE_CONNECTION_URL": f"sqlite+aiosqlite:///{database}",
        "PREFECT_SERVER_API_AUTH_STRING": secret,
        "PREFECT_API_AUTH_STRING": secret,
        "PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS": "http://localhost",
        "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
    }


def configured_server() -> str | None:
    return os.environ.get("PREFECT_API_URL") or None


def quieten_prefect() -> None:
    """The command reports progress and faults itself."""
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
    os.environ.setdefault("PREFECT_SERVER_LOGGING_LEVEL", "CRITICAL")
