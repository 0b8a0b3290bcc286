import shutil

import pytest
from ground import results, unrun

from lesionflow import Study
from support import write_cases


@pytest.fixture(scope="session")
def home(tmp_path_factory):
    return write_cases(tmp_path_factory.mktemp("home"), range(40))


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
