import itertools

import pytest

from support.project import GENERATORS, IN_MATRIX, NEWEST, OLDEST, Project


@pytest.fixture(scope="session")
def detected(shared_folder):
    return shared_folder / "detected"


@pytest.fixture
def project(tmp_path, detected):
    """With the newest CMake and Ninja."""
    return Project(tmp_path, detected)


EVERY = list(itertools.product((OLDEST, NEWEST), GENERATORS))


@pytest.fixture(params=EVERY, ids=" ".join)
def any_project(request, tmp_path, detected):
    return Project(tmp_path, detected, *request.param)


@pytest.fixture(params=EVERY if IN_MATRIX else EVERY[1::2], ids=" ".join)
def some_project(request, tmp_path, detected):
    """Each generator once; under `./dev matrix`, with both CMakes."""
    return Project(tmp_path, detected, *request.param)


@pytest.fixture(params=[OLDEST, NEWEST])
def either_project(request, tmp_path, detected):
    return Project(tmp_path, detected, request.param, "Ninja Multi-Config")
