"""Makes the last line of a manifest. The script of a build step imports this too."""

from xxhash import xxh3_64_hexdigest


def checksum_line(body: bytes) -> bytes:
    """Return what follows the `body` of a manifest, which is its JSON up to the last brace."""
    return f',\n"checksum":"{xxh3_64_hexdigest(body)}"}}\n'.encode()
