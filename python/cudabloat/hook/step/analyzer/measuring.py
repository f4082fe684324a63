"""Measures a target in the build, and has it judged."""

from cudabloat.base.errors import Exit
from cudabloat.base.program import print_diagnostic
from cudabloat.binary.image_cache import ImageCache
from cudabloat.binary.manifest import read_for_reuse, reader_digest
from cudabloat.binary.scan import ScanOptions
from cudabloat.build_tree.measuring import measure
from cudabloat.build_tree.target_build import TargetBuild
from cudabloat.hook.audit_plan import read_audit_plan
from cudabloat.hook.manifest_folders import prepare_manifest_folders
from cudabloat.hook.step.analyzer.outcomes import audit_among, last_outcome
from cudabloat.hook.step.analyzer.stamps import mark_done, mark_host_only, mark_not_done
from cudabloat.hook.step.locks import WorkersLock
from cudabloat.verbs.check.gate import audit


def measure_and_judge(target_build: TargetBuild) -> int:
    """Measure the target, write its manifest, print its verdicts, and return the exit status."""
    mark_not_done(target_build)
    prepare_manifest_folders(target_build)
    previous = read_for_reuse(target_build.manifest)
    store = ImageCache(target_build.state / "store", reader_digest())
    lock = WorkersLock(str(target_build.state))
    artifact = measure(target_build, ScanOptions(previous=previous, cache=store, workers_lock=lock))
    if not artifact:
        return _finish_without_device_code(target_build)

    from cudabloat.hook.step.analyzer.judging import judge

    status = judge(target_build, artifact, previous)
    if status == Exit.FINE:
        mark_done(target_build)
    return status


def _finish_without_device_code(target_build: TargetBuild) -> int:
    """Mark a target as host-only, unless it had the only code that some budget had matched."""
    if target_build.state_file("outcome").exists():
        outcomes = list(filter(None, map(last_outcome, target_build.siblings())))
        if problems := audit_among(outcomes, target_build.siblings, is_last=False):
            for problem in problems:
                print_diagnostic(problem.severity, problem.message, problem.place)
            # The old outcome stays, so that the next build gets here again.
            return Exit.COULD_NOT_TELL
    mark_host_only(target_build)
    # A build of one target has no final audit, which would otherwise say this.
    if target_build.plan["is_alone"] and read_audit_plan(target_build.state).has_budgets:
        print_diagnostic(audit.NO_DEVICE_CODE.severity, audit.NO_DEVICE_CODE.message)
    return Exit.FINE
