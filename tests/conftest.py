import os
from pathlib import Path

import pytest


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
