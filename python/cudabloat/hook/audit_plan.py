"""Holds what the configure step leaves for the final audit, and for `cudabloat_accept`."""

from pathlib import Path

import msgspec

from cudabloat.build_tree.marks import AUDIT_PLAN_FILE
from cudabloat.build_tree.state import reading_state
from cudabloat.verbs.check.package_budgets import PackageBudgets
from cudabloat.verbs.check.result import Problem


class DeferredProblem(msgspec.Struct):
    """A problem of the configure step that is reported at the end of the build, if at all.

    A `target` pattern, for one, matches only if a target turns out to have device code.
    """

    problem: Problem
    candidates: list[str]
    """The problem is dropped if any of these targets is measured."""


class AuditPlan(msgspec.Struct):
    """The plan of the steps that concern all targets."""

    build: str
    """The top build folder, as CMake spells it."""
    targets: list[str]
    """The watched targets that are in `all`."""
    deferred_problems: list[DeferredProblem]
    package_budgets: list[PackageBudgets]
    has_budgets: bool
    with_baseline: list[str]
    """The targets that a growth budget covers."""
    digest: str
    """A hash of all targets' plans, so that the audit runs again when one changes."""


def read_audit_plan(state: Path) -> AuditPlan:
    path = state / AUDIT_PLAN_FILE
    with reading_state(path):
        try:
            return msgspec.json.decode(path.read_bytes(), type=AuditPlan)
        except msgspec.DecodeError as error:  # In older versions of msgspec, it is no ValueError.
            raise ValueError(error) from None
