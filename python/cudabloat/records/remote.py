"""Sharing the records through a remote, where each side keeps what the other lacks."""

from functools import partial

from cudabloat.records import store
from cudabloat.records.git import git

# A partial clone would otherwise leave the blobs behind, and ask for them one by one.
_FETCH = ("fetch", "--no-tags", "--no-recurse-submodules", "--no-write-fetch-head", "--no-filter")
# The project's pre-push hook is for its code, and may build it or stash the work tree.
_PUSH = ("push", "--no-follow-tags", "--recurse-submodules=no", "--no-verify")


def fetch(remote: str) -> bool:
    """Merge the remote's records into ours, and tell whether it has any."""
    tip = _tip_of(remote)
    _take(remote, tip)
    return bool(tip)


def push(remote: str) -> bool:
    """Give the remote our records, and tell whether we have any."""
    if not store.local_tip():
        return False
    store.until_won(partial(_tip_of, remote), partial(_push, remote))
    return True


def _push(remote: str, tip: str | None) -> None:
    _take(remote, tip)
    git(*_PUSH, "--", remote, f"{store.REF}:{store.REF}")


def _take(remote: str, tip: str | None) -> None:
    if tip and tip != store.local_tip():
        # If the ref has moved on meanwhile, `tip` comes along as its ancestor.
        git(*_FETCH, "--refmap=", "--", remote, store.REF)
        store.merge(tip)


def _tip_of(remote: str) -> str | None:
    rows = map(str.split, git("ls-remote", "--", remote, store.REF).splitlines())
    return next((tip for tip, name in rows if name == store.REF), None)
