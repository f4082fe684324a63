import pytest

from support import pinned


@pytest.fixture(params=pinned.FOLDERS, ids=lambda folder: folder.name)
def release(request):
    """The folder of each pinned release."""
    return request.param
