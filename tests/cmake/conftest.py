import itertools

import pytest

from support.project import GENERATORS, NEWEST, OLDEST, Project


@pytest.fixture(scope="session")
def detected(shared_folder):
    return shared_folder / "detected"


@pytest.fixture
def project(tmp_path, detected):
    """With the newest CMake and Ninja."""
    return Project(tmp_path, detected)


@pytest.fixture(params=list(itertools.product((OLDEST, NEWEST), GENERATORS)), ids=" ".join)
def any_project(request, tmp_path, detected):
    return Project(tmp_path, detected, *request.param)


@pytest.fixture(params=list(zip((NEWEST, OLDEST, NEWEST), GENERATORS)), ids=" ".join)
def some_project(request, tmp_path, detected):
    """Each generator once."""
    return Project(tmp_path, detected, *request.param)


@pytest.fixture(params=[OLDEST, NEWEST])
def either_project(request, tmp_path, detected):
    return Project(tmp_path, detected, request.param, "Ninja Multi-Config")
