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


MARKS = {OLDEST: [pytest.mark.download], NEWEST: []}
EVERY = [
    pytest.param((version, generator), marks=MARKS[version], id=f"{version} {generator}")
    for version, generator in itertools.product(MARKS, GENERATORS)
]


@pytest.fixture(params=EVERY)
def any_project(request, tmp_path, detected):
    return Project(tmp_path, detected, *request.param)


@pytest.fixture(params=EVERY if IN_MATRIX else EVERY[1::2])
def some_project(request, tmp_path, detected):
    """Each generator once; under `./dev matrix`, with both CMakes."""
    return Project(tmp_path, detected, *request.param)


@pytest.fixture(params=[pytest.param(version, marks=marks) for version, marks in MARKS.items()])
def either_project(request, tmp_path, detected):
    return Project(tmp_path, detected, request.param, "Ninja Multi-Config")
