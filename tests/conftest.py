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
