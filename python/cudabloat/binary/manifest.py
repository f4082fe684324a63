"""Writes and reads manifests.

A manifest is an artifact as versioned JSON, which answers every query without the binary.
"""

from collections.abc import Iterator, Sequence
from functools import cache
from glob import iglob
from itertools import chain
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec.structs import asdict, replace
from xxhash import xxh3_64, xxh3_64_hexdigest

from cudabloat import __version__
from cudabloat.base.errors import InputError
from cudabloat.base.files import write_atomically
from cudabloat.base.lazy_regex import regex
from cudabloat.binary.checksum import checksum_line
from cudabloat.binary.model import POINTER, RESOURCES, Artifact, Contents, ManifestPart

SUFFIX = ".cudabloat.json"
FORMAT_VERSION = 1
"""The version stays when fields are added, and rises only when an older reader would be misled."""
READER_FILES = (
    "base/*.py",
    "binary/*.py",
    "binary/*/*.py",
    "binary/cubin/opcode_tables/*.txt",
    "build_tree/quick_scan.py",
)
"""These globs cover the readers and all that they import, for `reader_digest`."""

_CHECKSUM_LINE = regex(rb',\n"checksum":"([0-9a-f]{16})"}\r?\n\Z')
_DIGESTS = regex(r"[0-9a-f,]*")
DECODE_ERRORS = (msgspec.MsgspecError, UnicodeError, RecursionError)


class Manifest(ManifestPart):
    """A CudaBloat manifest.

    `reader` identifies the code that measured the images, and `checksum` covers the bytes before
    its own line. The next measurement reuses unchanged images only if both still hold.
    """

    format_version: Literal[1]
    generator: str
    reader: str
    artifact: Artifact
    checksum: str = ""


class _RawArtifact(Artifact):
    """An artifact whose images are still JSON text."""

    contents: dict[str, msgspec.Raw]  # type: ignore[assignment]


class _RawManifest(Manifest):
    artifact: _RawArtifact


class _FormatVersion(msgspec.Struct):
    """The one field that a manifest of any version has."""

    format_version: int


def schema() -> dict[str, Any]:
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        **msgspec.json.schema(Manifest),
    }


def is_manifest(head: bytes) -> bool:
    return head.removeprefix(b"\xef\xbb\xbf").lstrip().startswith(b"{")


def write_manifest(artifact: Artifact, *paths: Path) -> None:
    body = manifest_body(artifact)
    for path in paths:
        write_atomically(path, body, checksum_line(body))


def manifest_body(artifact: Artifact) -> bytes:
    """Return the text of a manifest up to its checksum."""
    manifest = Manifest(1, f"cudabloat {__version__}", reader_digest(), artifact)
    return msgspec.json.encode(manifest)[:-1]


def read_manifest(path: Path, like: Sequence[Artifact] = ()) -> Artifact:
    """Read a manifest.

    To save memory, it shares the contents of the images that it has in common with the artifacts
    `like` it.
    """
    return _parse(path, like)[0].artifact


def read_for_reuse(path: Path) -> Artifact | None:
    """Return the previous measurement, if it is intact and these very readers made it.

    Anything else is no error, as the file is simply measured again.
    """
    try:
        manifest, is_intact = _parse(path) if path.is_file() else (None, False)
    except InputError:
        return None
    return (
        manifest.artifact if manifest and is_intact and manifest.reader == reader_digest() else None
    )


@cache
def reader_digest() -> str:
    """Hash the code that measures images.

    A version number would not do: an install from git changes the code and not the number.
    """
    package = Path(__file__).parents[1]
    digest = xxh3_64(__version__.encode())
    # pathlib would take several times as long, in every build step.
    names = (name for pattern in READER_FILES for name in iglob(pattern, root_dir=package))  # noqa: PTH207
    for name in sorted(names):
        with open(f"{package}/{name}", "rb", buffering=0) as file:  # noqa: PTH123
            digest.update(file.readall().replace(b"\r\n", b"\n"))
    return digest.hexdigest()


def _parse(path: Path, like: Sequence[Artifact] = ()) -> tuple[Manifest, bool]:
    """Return the manifest, and whether it is byte for byte as it was written."""
    try:
        data = path.read_bytes().removeprefix(b"\xef\xbb\xbf")
    except OSError as error:
        raise InputError(f"{path}: cannot read it: {error.strerror}") from None
    try:
        manifest = _decode(data, like)
    except DECODE_ERRORS as error:
        raise InputError(f"{path}: {_explain_decode_error(data, error)}") from None
    # A manifest that another program has reformatted has lost this line, and is not damaged.
    last_line = _CHECKSUM_LINE.search(data, max(len(data) - 64, 0))
    if last_line and xxh3_64_hexdigest(memoryview(data)[: last_line.start()]) != manifest.checksum:
        raise InputError(f"{path}: the manifest is damaged: its checksum does not match")
    if fault := find_inconsistency(manifest.artifact):
        raise InputError(f"{path}: the manifest is damaged: {fault}")
    return manifest, bool(last_line)


def _decode(data: bytes, like: Sequence[Artifact]) -> Manifest:
    known = {key: contents for artifact in like for key, contents in artifact.contents.items()}
    if not known:
        return msgspec.json.decode(data, type=Manifest)

    def decode_contents(key: str, raw: msgspec.Raw) -> Contents:
        earlier = known.get(key)
        if earlier and msgspec.json.encode(earlier) == bytes(raw):
            return earlier
        contents = msgspec.json.decode(raw, type=Contents)
        # One new symbol gives all the later ones other numbers.
        shared = earlier and replace(earlier, symbols=contents.symbols)
        return shared if shared and shared == contents else contents

    manifest = msgspec.json.decode(data, type=_RawManifest)
    fields = asdict(manifest.artifact)
    fields["contents"] = {
        key: decode_contents(key, raw_contents) for key, raw_contents in fields["contents"].items()
    }
    return Manifest(**{**asdict(manifest), "artifact": Artifact(**fields)})


def _explain_decode_error(data: bytes, error: Exception) -> str:
    try:
        version = msgspec.json.decode(data, type=_FormatVersion).format_version
    except msgspec.ValidationError:
        return "not a CudaBloat manifest: it has no format_version"
    except DECODE_ERRORS:
        version = FORMAT_VERSION
    if version > FORMAT_VERSION:
        return (
            f"the manifest has the newer format version {version}, and cudabloat {__version__} "
            f"reads up to {FORMAT_VERSION}; upgrade cudabloat"
        )
    return f"the manifest is damaged: {error}"


def find_inconsistency(artifact: Artifact) -> str | None:
    """Check what the types cannot: that lists line up and sizes add up. Describe any fault."""
    if artifact.file_size != sum(member.file_size for member in artifact.members):
        return "its rows do not add up to the file's size"
    unpacked = {}
    for key, contents in artifact.contents.items():
        if not _lists_line_up(contents) or max(contents.symbols, default=-1) >= len(
            artifact.symbols
        ):
            return f"the lists of the image {key} do not line up"
        unpacked[key] = sum(contents.common.values()) + sum(map(sum, contents.sizes.values()))
    for image in artifact.images:
        if image.contents and not 0 < unpacked.get(image.contents, 0) == image.unpacked_size:
            return f"the image {image.contents} is missing or has the wrong size"
    return None


def _lists_line_up(contents: Contents) -> bool:
    columns: list[list[Any]] = [
        contents.roles,
        contents.private,
        contents.digests,
        contents.launch_bounds,
    ]
    columns += [*contents.sizes.values(), *contents.resources.values(), *contents.opcodes.values()]
    is_sass = contents.arch.startswith("sm_")
    if is_sass:
        columns.append(contents.unscheduled_digests)
    digests = [*contents.digests, *contents.unscheduled_digests, *contents.steady_digests.values()]
    return (
        contents.resources.keys() == (set(RESOURCES) if is_sass else set())
        and _DIGESTS.fullmatch(",".join(digests)) is not None
        and "fatbin" not in {*contents.unnamed, *contents.sizes}
        and min(contents.unnamed.values(), default=0) >= 0
        and all(len(column) == len(contents.symbols) for column in columns)
        and all(0 <= index < len(contents.symbols) for index in _indexes_in_calls(contents))
    )


def _indexes_in_calls(contents: Contents) -> Iterator[int]:
    calls = contents.calls or {}
    yield from {*calls, *contents.external_calls} - {POINTER}
    yield from chain(contents.indirect_calls, *calls.values())
