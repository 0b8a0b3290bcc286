import shutil

import pytest
from ground import BIN, free_port, results, server, unrun

from lesionflow import Study
from support import write_cases


@pytest.fixture(scope="session")
def home(tmp_path_factory):
    return write_cases(tmp_path_factory.mktemp("home"), range(40))


@pytest.fixture(scope="session")
def prefect_server(tmp_path_factory):
    port = free_port()
    env = {"PREFECT_HOME": str(tmp_path_factory.mktemp("prefect")), "PREFECT_UI_ENABLED": "false"}
    with server(BIN / "prefect", "server", "start", "--port", port, port=port, env=env):
        yield f"http://127.0.0.1:{port}/api"


@pytest.fixture
def team_prefect(prefect_server, monkeypatch):
    """Runs report to a running server, which also spares each the start of its own."""
    monkeypatch.setenv("PREFECT_API_URL", prefect_server)
    return prefect_server


@pytest.fixture(scope="session")
def reference(home, tmp_path_factory):
    study = unrun(tmp_path_factory.mktemp("reference"), home)
    study.run()
    return study


@pytest.fixture(scope="session")
def clean(reference):
    return results(reference)


@pytest.fixture
def finished(reference, tmp_path):
    """The reference study, moved."""
    return Study(shutil.copytree(reference.layout.root, tmp_path / "é 50%20 moved?", symlinks=True))
