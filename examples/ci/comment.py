"""Keep one comment on a pull request or merge request up to date. size.sh runs it with the text.

A comment is ours only if our account wrote it and it starts with our marker. Other workflows share
the account, and anyone can paste the marker.
"""

import json
import sys
from collections.abc import Iterator
from itertools import count
from os import environ
from pathlib import Path
from typing import Any, NamedTuple
from urllib.error import HTTPError
from urllib.parse import quote
from urllib.request import Request, urlopen

PAGE_SIZE = 100
NOT_ALLOWED = 403
LONGEST_COMMENT = 65_536


class Thread(NamedTuple):
    url: str
    """Where its comments are listed and added."""
    edit_url: str
    edit_method: str
    account: str


def call(method: str, url: str, text: str | None = None) -> Any:
    body = None if text is None else json.dumps({"body": text}).encode()
    request = Request(url, body, {"Content-Type": "application/json"}, method=method)
    request.add_unredirected_header("Authorization", f"Bearer {environ['SIZE_TOKEN']}")
    with urlopen(request, timeout=60) as response:
        return json.load(response)


def on_github(number: int) -> Thread:
    issues = f"{environ['GITHUB_API_URL']}/repos/{environ['GITHUB_REPOSITORY']}/issues"
    # A workflow's own token may not ask whose it is.
    account = environ["SIZE_AUTHOR"]
    return Thread(f"{issues}/{number}/comments", f"{issues}/comments", "PATCH", account)


def on_gitlab(number: int) -> Thread:
    api, project = environ["CI_API_V4_URL"], environ["CI_MERGE_REQUEST_PROJECT_ID"]
    notes = f"{api}/projects/{project}/merge_requests/{number}/notes"
    return Thread(notes, notes, "PUT", call("GET", f"{api}/user")["username"])


def comments(thread: Thread) -> Iterator[dict[str, Any]]:
    for page in count(1):
        found = call("GET", f"{thread.url}?per_page={PAGE_SIZE}&page={page}")
        yield from found
        if len(found) < PAGE_SIZE:
            return


def author_of(comment: dict[str, Any]) -> str | None:
    author = comment.get("user") or comment.get("author") or {}
    return author.get("login") or author.get("username")


def post(text: str) -> None:
    number, label = int(environ["SIZE_REQUEST"]), quote(environ.get("SIZE_LABEL", ""), safe="")
    thread = on_gitlab(number) if environ.get("GITLAB_CI") else on_github(number)
    marker = f"<!-- cudabloat:{label} -->"
    heading = f"### CUDA size: `{label}`" if label else "### CUDA size"
    text = f"{marker}\n{heading}\n\n{text}"[:LONGEST_COMMENT]
    for comment in comments(thread):
        if author_of(comment) == thread.account and comment["body"].startswith(marker):
            call(thread.edit_method, f"{thread.edit_url}/{comment['id']}", text)
            return
    call("POST", thread.url, text)


def main(path: Path) -> int:
    if not environ.get("SIZE_TOKEN"):
        print("There is no token, so there is no comment.")
        return 0
    try:
        post(path.read_text("utf-8"))
    except OSError as error:
        if isinstance(error, HTTPError) and error.code == NOT_ALLOWED:
            print("The token may not comment, as is usual for a fork.")
            return 0
        print(f"error: cannot write the comment: {error}", file=sys.stderr)
        return 2
    return 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
