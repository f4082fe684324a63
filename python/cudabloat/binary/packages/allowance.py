"""How much one input may unpack to, over all its levels together."""

from collections.abc import Iterable, Iterator

from cudabloat.binary import damage
from cudabloat.binary.damage import Excess
from cudabloat.binary.packages.listing import Item
from cudabloat.binary.packages.streams import Chunk


class Allowance:
    def __init__(self, input_size: int) -> None:
        earned = damage.FREE_EXPANSION + damage.EXPANSION_PER_BYTE * input_size
        self._most_bytes = min(earned, damage.MAX_EXPANSION)
        self._bytes = self._members = 0

    def metered(self, chunks: Iterable[Chunk]) -> Iterator[Chunk]:
        """Pass on unpacked bytes, as long as the input has not had too many."""
        for chunk in chunks:
            self._bytes += len(chunk.data)
            if self._bytes > self._most_bytes:
                raise Excess(f"it unpacks to more than the limit of {self._most_bytes:,} bytes")
            yield chunk

    def count_member(self) -> None:
        self._members += 1
        if self._members > damage.MAX_MEMBERS:
            raise Excess(f"it has more members than the limit of {damage.MAX_MEMBERS:,}")

    def check_installed(self, items: Iterable[Item]) -> None:
        size, limit = sum(item.size for item in items), damage.MAX_INSTALLED_SIZE
        if size > limit:
            raise Excess(f"its installed size is {size:,} bytes, over the limit of {limit:,}")
