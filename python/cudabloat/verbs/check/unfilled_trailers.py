"""Says why a trailer that was pasted without a reason has accepted nothing."""

from collections.abc import Iterator, Sequence

from cudabloat.library.library import Library
from cudabloat.records import git, revisions
from cudabloat.verbs.check.against import TRAILER
from cudabloat.verbs.check.result import Outcome, Problem


def unfilled_trailers(old: Library, outcomes: Sequence[Outcome]) -> Iterator[Problem]:
    """Warn of each such trailer since the record `old`, if growth is still to be accepted."""
    record = next((item for item in old.inputs if item.commit), None)
    verdicts = (verdict for outcome in outcomes for verdict in outcome.verdicts)
    if not record or not any(verdict.acceptable for verdict in verdicts):
        return
    base = revisions.base_of(record.path.as_posix())
    for commit in git.with_unfilled_trailer(TRAILER, f"{base}..HEAD"):
        yield Problem(
            "warning",
            f"{TRAILER} in {git.short(commit)} accepts nothing, as it gives no reason; "
            f"write yours in place of {git.REASON_PLACEHOLDER}",
        )
