import itertools
import os

import pytest

from support.project import GENERATORS, NEWEST, OLDEST, Project


@pytest.fixture(scope="session")
def detected(tmp_path_factory):
    own = tmp_path_factory.getbasetemp()
    return (own.parent if "PYTEST_XDIST_WORKER" in os.environ else own) / "detected"


@pytest.fixture
def project(tmp_path, detected):
    """With the newest CMake and Ninja."""
    return Project(tmp_path, detected)


@pytest.fixture(params=list(itertools.product((OLDEST, NEWEST), GENERATORS)), ids=" ".join)
def any_project(request, tmp_path, detected):
    return Project(tmp_path, detected, *request.param)


@pytest.fixture(params=[OLDEST, NEWEST])
def either_project(request, tmp_path, detected):
    return Project(tmp_path, detected, request.param, "Ninja Multi-Config")
