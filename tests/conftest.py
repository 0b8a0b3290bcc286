import os
from pathlib import Path

import pytest

_SLOWEST = (
    "test_workflow.py",
    "test_honesty.py",
    "test_honesty_copies.py",
    "test_real_study.py",
    "test_manual.py",
)


def pytest_collection_modifyitems(items):
    """Or one worker would still be on a long file when the other has run out."""
    items.sort(key=lambda item: item.path.name not in _SLOWEST)


@pytest.fixture(scope="session")
def real_data():
    """The folder of public datasets, which a plain clone does not have."""
    folder = os.environ.get("LESIONFLOW_TEST_DATA")
    if not folder:
        pytest.skip("set LESIONFLOW_TEST_DATA to the folder of public datasets")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def shared_cache(tmp_path_factory):
    """One side cache for many studies, so that each backbone is exported once."""
    return tmp_path_factory.mktemp("cache")


@pytest.fixture(autouse=True, scope="session")
def _no_outside_stores():
    """A developer's own servers must not receive the tests' runs."""
    with pytest.MonkeyPatch.context() as patch:
        for name in ("MLFLOW_TRACKING_URI", "MLFLOW_EXPERIMENT_NAME", "PREFECT_API_URL"):
            patch.delenv(name, raising=False)
        yield


@pytest.fixture(scope="session")
def tiny_weights(tmp_path_factory):
    from small_recipes import TINY, random_weights

    return random_weights(TINY, tmp_path_factory.mktemp("weights") / "tiny.safetensors")


@pytest.fixture(scope="session")
def prefect_server(tmp_path_factory):
    from servers import BIN, free_port, server

    port = free_port()
    env = {"PREFECT_HOME": str(tmp_path_factory.mktemp("prefect")), "PREFECT_UI_ENABLED": "false"}
    with server(BIN / "prefect", "server", "start", "--port", port, port=port, env=env):
        yield f"http://127.0.0.1:{port}/api"


@pytest.fixture
def team_prefect(prefect_server, monkeypatch):
    """Runs report to a running server, which also spares each the start of its own."""
    monkeypatch.setenv("PREFECT_API_URL", prefect_server)
    return prefect_server
