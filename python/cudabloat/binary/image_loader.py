"""Fetches an image's bytes from its binary, by the key that the manifest gives it."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from cudabloat.base.errors import InputError
from cudabloat.binary.bounds import FormatError
from cudabloat.binary.containers.inventory import Payload
from cudabloat.binary.walk import Walker


class ImageLoader:
    """The images in the `files` of one artifact, which are not opened until one is asked for.

    A key is a hash of the content, so a file that has changed never gives a wrong image.
    """

    def __init__(self, name: str, files: Sequence[Path], is_record: bool = False) -> None:
        self._name, self._files, self._is_record = name, files, is_record

    def read(self, key: str) -> bytes:
        if self._is_record:
            raise InputError(f"{self._name}: a record holds no code; build that commit to see it")
        payload = self._payloads.get(key)
        if not payload:
            cause = "has changed since" if self._files else "is not beside it"
            raise InputError(f"{self._name}: a manifest holds no code, and its artifact {cause}")
        slot = payload.entry.slots[payload.keys.index(key)]
        try:
            with payload.path.open("rb") as file:
                return bytes(slot.cut_from(payload.unpack(file)))
        except (FormatError, OSError) as error:
            raise InputError(f"{self._name}: {error}") from None

    @cached_property
    def _payloads(self) -> dict[str, Payload]:
        # What the walker unpacks stays on disk for as long as the walker lives.
        self._walker = Walker()
        for file in self._files:
            self._walker.add_file(file, file.name)
        payloads = self._walker.inventory.payloads()
        return {key: payload for payload, _ in payloads for key in payload.keys}
