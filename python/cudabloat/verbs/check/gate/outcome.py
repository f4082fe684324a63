"""Makes the outcome of a target. One without budgets needs no more of the gate than this."""

from cudabloat.binary.model import Artifact, Verdict
from cudabloat.verbs.check.budgets.conditions import config_of
from cudabloat.verbs.check.result import Outcome


def outcome_of(artifact: Artifact, verdicts: list[Verdict]) -> Outcome:
    parts = list(artifact.build.parts) if artifact.build else []
    return Outcome(
        artifact.target,
        config_of(artifact),
        artifact.shows_device_code,
        verdicts,
        parts,
        sorted(artifact.sources) if parts else [],
    )
