"""`check --against` measures growth from another build, in place of the baselines.

If that build is the record of a commit, a trailer in any commit since then accepts the growth.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from cudabloat.base.file_names import unversioned
from cudabloat.binary.containers.formats import is_package
from cudabloat.library.library import Library
from cudabloat.library.loader import InputLike, open_old_side
from cudabloat.library.match.settings import differing_settings
from cudabloat.records import git, revisions
from cudabloat.records.revisions import NoRecord
from cudabloat.verbs.check.baseline.reference import OtherBuild
from cudabloat.verbs.check.budgets.conditions import config_of
from cudabloat.verbs.check.result import Outcome, Problem

TRAILER = "Cudabloat-Accept"


@dataclass(frozen=True)
class Against:
    """The build that `--against` names."""

    origin: str
    """What messages call it."""
    library: Library | None
    why_missing: str | None = None
    """Why there is no library, which is that the revision has no record."""
    is_one_to_one: bool = False
    """Whether both builds are a single file, and both or neither a package."""

    def reference_for(self, file: Library) -> OtherBuild:
        """Return what the growth of one file is measured from."""
        old, why_missing = self._same_target(file), self.why_missing
        inputs = self.library.inputs if self.library else ()
        if not old and any(file.artifact.target in item.unrecorded for item in inputs):
            why_missing = f"{self.origin} was recorded before this target was built"
        table = old.table if old else None
        return OtherBuild(self.origin, table, bool(self._revision), why_missing)

    def problems(self, files: Sequence[Library]) -> Iterator[Problem]:
        """Say what these files, which are the ones with a growth budget, were compared with."""
        if self.library:
            yield from (Problem("note", note) for note in self.library.notes)
        pairs = [(self._same_target(file), file) for file in files]
        if not files:
            yield Problem(
                "note", f"no growth budget applies, so no growth from {self.origin} was judged"
            )
        elif self.library and not self._revision and not any(old for old, _ in pairs):
            yield Problem("error", f"{self.origin} has none of the targets that are checked")
        for old, new in pairs:
            for difference in differing_settings(old.table, new.table) if old else ():
                yield Problem("note", f"against {self.origin}, {difference}")

    def apply_trailers(self, outcomes: Sequence[Outcome]) -> None:
        """Accept the growth if a commit since the merge base has the trailer.

        A trailer between the record and the merge base accepts somebody else's growth. This
        branch's growth cannot be told from that, so a failure then becomes `unknown`.
        """
        verdicts = [
            verdict for outcome in outcomes for verdict in outcome.verdicts if verdict.acceptable
        ]
        if not verdicts or not self._revision:
            return
        base = revisions.base_of(self._revision)
        if reasons := git.trailers(TRAILER, f"{base}..HEAD"):
            quoted = "; ".join(f'"{reason}" in {git.short(commit)}' for commit, reason in reasons)
            for verdict in verdicts:
                verdict.status, verdict.acceptable = "accepted", False
                verdict.message += f"; accepted by {TRAILER}: {quoted}"
            return
        assert self.library
        recorded = {item.artifact.target: item.commit for item in self.library.inputs}
        nearest = self.library.inputs[0].commit
        for verdict in (verdict for verdict in verdicts if verdict.status == "failed"):
            if earlier := git.trailers(TRAILER, f"{recorded.get(verdict.target, nearest)}..{base}"):
                verdict.status = "unknown"
                verdict.message = (
                    f"could not tell whether this branch caused the growth, as "
                    f"{git.short(earlier[0][0])} has accepted some since the last record; "
                    f"record {git.short(base)}: {verdict.message}"
                )

    @property
    def _revision(self) -> str | None:
        """Return the `rev:` that the user gave, or None if the other build is not a record."""
        records = (item for item in self.library.inputs if item.commit) if self.library else ()
        return next((item.path.as_posix() for item in records), None)

    def _same_target(self, file: Library) -> Library | None:
        """Find a file's target in the other build, in the most similar configuration.

        If each build is a single file, any name will do, unless both come from builds.
        """
        library, artifact = self.library, file.artifact
        if not library:
            return None
        name = unversioned(artifact.target)
        candidates = [old for old in library.per_input if unversioned(old.artifact.target) == name]
        if (
            not candidates
            and self.is_one_to_one
            and not (artifact.build and library.artifact.build)
        ):
            return library

        def differences(candidate: Library) -> tuple[bool, ...]:
            old = candidate.artifact
            return (
                (config_of(old) or "").lower() != (config_of(artifact) or "").lower(),
                old.toolkits != artifact.toolkits,
                old.archs != artifact.archs,
            )

        return min(candidates, key=differences, default=None)


def open_against(source: InputLike, checked: Library, jobs: int | None) -> Against:
    """Open the other build. If it is a revision without a record, the growth will be unknown."""
    try:
        library = open_old_side(source, checked, jobs)
    except NoRecord as error:
        return Against(str(source), None, error.message)
    inputs = [*library.inputs, *checked.inputs]
    is_one_to_one = len(inputs) == 2 and len({is_package(item.artifact) for item in inputs}) == 1
    return Against(library.origin, library, is_one_to_one=is_one_to_one)
