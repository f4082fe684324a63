"""The checks of the page's script find each kind of fault, and say where it is."""

import pytest
from check_script import findings, page_files

from support.programs import required

pytestmark = pytest.mark.programs

SOUND = {
    "first.js": "function add(a, b) {\n  return a + b;\n}\n",
    "second.js": "document.title = add(1, 2);\n",
}
FAULTS = [
    ("subtract(1, 2);", "no-undef"),
    ("function forgotten() {}", "no-unused-vars"),
    ("add(1, 2, 3);", "Expected 0-2 arguments, but got 3"),
    ("add(1);", "Expected 2 arguments, but got 1"),
    ('document.body.replaceChildern("");', "Did you mean 'replaceChildren'"),
    ("document.title = name;", "no-restricted-globals"),
]


@pytest.mark.matrix
def test_only_the_faults_are_found():
    required("npm")
    found = findings({**SOUND, "faulty.js": "\n".join(line for line, _ in FAULTS)})
    assert all(one.startswith("faulty.js:") for one in found)
    for number, (_, words) in enumerate(FAULTS, 1):
        assert any(one.startswith(f"faulty.js:{number}: ") and words in one for one in found)


def test_the_pages_elements_and_cube_have_types():
    required("npm")
    found = "\n".join(findings({**page_files(), "faulty.js": 'h("a").apend(cube.isDif);'}))
    assert "Did you mean 'append'" in found and "Did you mean 'isDiff'" in found
