"""Brings a manifest up to date after a link that has changed nothing that a verdict depends on.

Most links change only host code. For those, the analyzer has left `<target>.<config>.relink`: the
manifest and the printed lines as templates, and the range of sizes in which the file meets its
budgets. `analyzer/relink_record.py` writes that.

A template is text with fields between NUL bytes, which neither JSON nor a printed line has:

    region N    the size of the outline's Nth host region
    number N    N, plus what the file has grown since the template was made
    size N [U]  the same, formatted as a size, in the unit U if there is one
    change 0    the size of the file, with its change since the last link
"""

import os
import sys

from cudabloat.base.replacing import replace_files
from cudabloat.base.sizes import format_size, format_size_and_change
from cudabloat.build_tree import marks

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Literal, TypedDict

    from cudabloat.build_tree.marks import SharedOutcome, Stamps

    FieldKind = Literal["region", "number", "size", "change"]

    class RelinkRecord(TypedDict):
        """The analyzer's last result for a target, and the conditions for reusing it."""

        inputs: Stamps
        """The sizes and times of files such as `pyproject.toml`. A change voids the record."""
        files: list[str]
        settings: list[str]
        """The paths of the target's request and plan."""
        manifests: list[str]
        xxhash_folder: str
        digest: str
        """The digest of the files' outline."""
        file_size: int
        file_sizes: tuple[int, int]
        """The least and the most bytes for which every verdict stays as it is."""
        manifest: bytes
        stdout: bytes
        stderr: bytes


def field(kind: "FieldKind", number: int = 0, unit: str | None = None) -> str:
    """Spell a field of a template."""
    return f"\0{kind} {number} {unit or ''}\0"


def update_after_relink(name: str) -> bool:
    """Write the manifest and print the verdicts, or return False if the analyzer must."""
    record: RelinkRecord | None = marks.read_mark(f"{name}.relink")
    outcome: SharedOutcome | None = marks.read_mark(f"{name}.outcome")
    if not record or not outcome or not marks.are_current(record["inputs"]):
        return False

    # Only the analyzer has searched for the packages. This script needs just one of them.
    sys.path.append(record["xxhash_folder"])
    from cudabloat.binary.checksum import checksum_line
    from cudabloat.build_tree.outline import outline_of

    sys.path.pop()
    stamps = marks.stamps_of([*record["settings"], *record["files"]])
    outline, (least, most) = outline_of(record["files"], f"{name}.outlines"), record["file_sizes"]
    if not outline or outline.digest != record["digest"] or not least <= outline.file_size <= most:
        return False

    last_size = sum(size for size, _ in outcome["files"])
    # Each step writes before it reads, so of two that end together at least one sees both.
    outcome["files"] = marks.sizes_and_times(record["files"])
    marks.write_mark(f"{name}.outcome", outcome)
    if not _are_matched_elsewhere(outcome["sought"], name, record["settings"][1]):
        return False

    regions, growth = list(outline.sizes.values()), outline.file_size - record["file_size"]
    texts: dict[bytes, Callable[..., str]] = {
        b"region": lambda number: str(regions[number]),
        b"number": lambda number: str(number + growth),
        b"size": lambda number, *unit: format_size(number + growth, *map(bytes.decode, unit)),
        b"change": lambda _: format_size_and_change(outline.file_size, last_size),
    }

    def fill(template: bytes) -> bytes:
        pieces = template.split(b"\0")
        fields = (piece.split() for piece in pieces[1::2])
        pieces[1::2] = [texts[kind](int(number), *unit).encode() for kind, number, *unit in fields]
        return b"".join(pieces)

    body = fill(record["manifest"])
    replace_files((path, (body, checksum_line(body))) for path in record["manifests"])
    os.write(1, fill(record["stdout"]))
    os.write(2, record["stderr"])
    marks.write_mark(f"{name}.done", stamps | marks.stamps_of(record["manifests"]))
    return True


def _are_matched_elsewhere(sought: set[tuple[str, str]], name: str, plan: str) -> bool:
    """Tell whether each pattern that this target lacks has matched in another one.

    If that other target is about to lose its match, its own step will report it.
    """
    suffix = f"{name.removeprefix(os.path.basename(plan).removesuffix('.plan'))}.outcome"
    outcome_files = (file for file in os.listdir() if file.endswith(suffix)) if sought else ()
    for file in outcome_files:
        other: SharedOutcome | None = marks.read_mark(file)
        settings = f"{file.removesuffix('.outcome')}.request", f"{file.removesuffix(suffix)}.plan"
        is_watched = all(map(os.path.exists, settings))
        if other and is_watched and other["settings"] == marks.settings_in(*settings):
            sought = {
                (budget, pattern)
                for budget, pattern in sought
                if budget not in other["applied"] or (budget, pattern) in other["unmatched"]
            }
        if not sought:
            break
    return not sought
