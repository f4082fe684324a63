import pytest

from support import samples


@pytest.fixture(scope="session")
def workload():
    return samples.workload()
