"""Runs git in the repository around the working directory, or around another folder.

Nothing here touches the work tree or the index.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from subprocess import CompletedProcess

from cudabloat.base.errors import InputError, ToolError
from cudabloat.base.tools import run_on_bytes, version_of

REASON_PLACEHOLDER = "<reason>"
"""What a printed command has as a trailer's value, for the user to replace."""
_USUAL_MAIN_BRANCHES = ("main", "master")
_OLDEST_VERSION = (2, 25)
_CREDENTIALS = re.compile(r"(?<=://)[^/\s]*@")
# A hint is about the project's branches, as in "git pull", and a warning has not stopped git.
_NOISE = re.compile(r"^(?:To [^ \n]+$|hint:|warning:|error: failed to push).*", re.I | re.M)
_SEVERITY = re.compile(r"\.?\s*^(?:fatal|error): ", re.M)


@dataclass(frozen=True)
class Commit:
    """A commit of the project."""

    id: str
    """Its full hash."""
    date: str
    """When it was committed, in ISO 8601."""
    subject: str
    """The first line of its message."""

    @property
    def short_id(self) -> str:
        """Return the start of its hash, as messages show it."""
        return short(self.id)


def git(
    *arguments: str, stdin: bytes = b"", folder: Path | None = None, settings: Sequence[str] = ()
) -> str:
    """Run git and return its output. Raise ToolError if it fails.

    `settings` have the form `name=value`, and override the user's.
    """
    result = _run(arguments, stdin, folder=folder, settings=settings)
    return result.stdout.decode(errors="replace").rstrip("\n")


def git_or_none(*arguments: str, folder: Path | None = None) -> str | None:
    """Run git and return its output, or None for the status 1, which means "there is none"."""
    result = _run(arguments, b"", (0, 1), folder)
    return None if result.returncode else result.stdout.decode().strip()


@cache
def version() -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", version_of(Path("git")))))


def short(commit: str) -> str:
    return commit[:10]


def find_commit(name: str) -> str | None:
    # No commit has such a name, and git would take it for an option.
    if name.startswith("-"):
        return None
    return git_or_none("rev-parse", "--quiet", "--verify", f"{name}^{{commit}}")


def head() -> str:
    if commit := find_commit("HEAD"):
        return commit
    raise InputError("this git repository has no commit yet")


def named_commit(name: str) -> str:
    """Find a commit as git does, or else a remote's branch, as a CI clone has no local one."""
    if commit := find_commit(name):
        return commit
    for remote in sorted(git("remote").splitlines(), key=lambda remote: remote != "origin"):
        if commit := find_commit(f"refs/remotes/{remote}/{name}"):
            return commit
    branch = main_branch() if name in _USUAL_MAIN_BRANCHES else None
    hint = f"; the main branch here is '{branch}'" if branch else ""
    raise InputError(f"git knows no commit '{name}'{shallow_hint()}{hint}")


def main_branch(folder: Path | None = None) -> str | None:
    """Name origin's HEAD, or else `main` or `master`, if the repository around `folder` has one."""
    origin = "refs/remotes/origin/"
    names = {
        prefix + name: name for name in _USUAL_MAIN_BRANCHES for prefix in ("refs/heads/", origin)
    }
    try:
        listing = git(
            "for-each-ref", "--format=%(refname) %(symref)", f"{origin}HEAD", *names, folder=folder
        )
    except ToolError:
        return None
    points_to = dict(line.split(" ") for line in listing.split("\n") if line)
    if branch := points_to.get(f"{origin}HEAD"):
        return branch.removeprefix(origin)
    return next((name for ref, name in names.items() if ref in points_to), None)


def shallow_hint() -> str:
    """Return the end of a message about a commit that this clone may simply lack."""
    if git("rev-parse", "--is-shallow-repository") == "true":
        return "; this clone is shallow, and `git fetch --unshallow` brings the rest"
    return ""


def first_parents(*revisions: str) -> list[str]:
    """List the commits of the first-parent history, the newest first."""
    return git("rev-list", "--first-parent", *revisions, "--").split()


def describe(commits: Sequence[str]) -> list[Commit]:
    options = ("--no-walk=unsorted", "--encoding=UTF-8", "--format=%cI %s", "--stdin")
    listing = git("rev-list", *options, stdin="".join(f"{commit}\n" for commit in commits).encode())
    lines = (line.partition(" ") for line in listing.split("\n")[1::2])
    return [Commit(commit, date, subject) for commit, (date, _, subject) in zip(commits, lines)]


def trailers(key: str, commits: str) -> list[tuple[str, str]]:
    """List the commit and the value of each filled-in trailer `key` in the range `commits`."""
    return [trailer for trailer in _trailers(key, commits) if trailer[1] != REASON_PLACEHOLDER]


def with_unfilled_trailer(key: str, commits: str) -> list[str]:
    """List the commits of a range whose trailer `key` still has the placeholder as its value."""
    return [commit for commit, value in _trailers(key, commits) if value == REASON_PLACEHOLDER]


def _trailers(key: str, commits: str) -> list[tuple[str, str]]:
    values = f"%(trailers:key={key},valueonly,unfold,separator=%x00)"
    listing = git("rev-list", "--encoding=UTF-8", f"--format=%H%x00{values}", commits, "--")
    rows = (line.split("\0") for line in listing.split("\n")[1::2])
    return [
        (commit, value.strip()) for commit, *values in rows for value in values if value.strip()
    ]


def is_ignored(path: Path) -> bool:
    """Tell whether git ignores a file. Outside a repository, nothing is ignored."""
    try:
        return git_or_none("check-ignore", "--", path.name, folder=path.parent) is not None
    except ToolError:
        return False


def commit_in(folder: Path) -> str | None:
    """Return the commit that is checked out around `folder`, if that lies in a work tree."""
    try:
        return git_or_none("rev-parse", "--quiet", "--verify", "HEAD", folder=folder)
    except ToolError:
        return None


def modified_files(folder: Path | None) -> list[str]:
    listing = git("status", "--porcelain", "--untracked-files=no", folder=folder)
    return [line[3:] for line in listing.splitlines()]


def read_blobs(names: Sequence[str]) -> list[bytes]:
    """Read many blobs with one run of git. A missing blob reads as empty."""
    request = "".join(f"{name}\n" for name in names).encode()
    output = _run(("cat-file", "--batch=%(objectsize)", "--buffer"), request).stdout
    blobs, position = [], 0
    for _ in names:
        start = output.index(b"\n", position) + 1
        size = output[position : start - 1]
        if size.isdigit():
            blobs.append(output[start : start + int(size)])
            position = start + int(size) + 1
        else:
            blobs.append(b"")
            position = start
    return blobs


def _run(
    arguments: Sequence[str],
    stdin: bytes,
    statuses: tuple[int, ...] = (0,),
    folder: Path | None = None,
    settings: Sequence[str] = (),
) -> CompletedProcess[bytes]:
    # An older git prints a placeholder that it does not know, which would pass for a trailer.
    if version() < _OLDEST_VERSION:
        present, needed = (".".join(map(str, numbers)) for numbers in (version(), _OLDEST_VERSION))
        raise ToolError(f"git {present} is too old; install git {needed} or later")
    overrides = [word for setting in settings for word in ("-c", setting)]
    # Without the last option, `git status` would write the index.
    options = ("-C", str(folder or "."), *overrides, "--no-optional-locks")
    result = run_on_bytes(("git", *options, *arguments), stdin)
    if result.returncode in statuses:
        return result
    cause = _cause(result.stderr.decode(errors="replace")) or f"exit status {result.returncode}"
    raise ToolError(f"git {arguments[0]}: {cause}")


def _cause(stderr: str) -> str:
    """Put what git has said on one line.

    No single line will do: ssh or the server may speak first, and git's remedy comes last.
    """
    statements = _SEVERITY.split(_NOISE.sub("", _CREDENTIALS.sub("", stderr)))
    return "; ".join(filter(None, (" ".join(statement.split()) for statement in statements)))
