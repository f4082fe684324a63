"""The analyzer's ways in, for a build step that the script could not finish by itself."""

from pathlib import Path

from cudabloat.base.errors import ConfigError, Exit
from cudabloat.base.program import print_exception, run_program
from cudabloat.build_tree.target_build import TargetBuild


def check(name: str) -> int:
    """Measure and judge `<target>.<config>`, and return the exit status."""
    return run_program(lambda: _check(TargetBuild(Path.cwd(), name)))


def audit(config: str) -> int:
    """Audit all targets of a configuration, and return the exit status."""

    def run() -> int:
        from cudabloat.hook.step.analyzer.final_audit import run_final_audit

        return run_final_audit(Path.cwd(), config)

    return run_program(run)


def end_failed_step() -> None:
    from cudabloat.hook.step.analyzer import failures

    failures.end_failed_step()


def _check(target_build: TargetBuild) -> int:
    from cudabloat.hook.step.analyzer import stamps
    from cudabloat.hook.step.analyzer.shipping_warning import warn_of_shipping

    status = _check_and_report_errors(target_build)
    build, manifests = target_build.plan["build"], stamps.manifests_to_watch(target_build)
    stamps.write_depfile(target_build.state, build, target_build.name, manifests)
    warn_of_shipping(target_build)
    return status


def _check_and_report_errors(target_build: TargetBuild) -> int:
    """Check a target. An error stops the build if the mode is `error`, or the budget is invalid."""
    from cudabloat.hook.step.analyzer.measuring import measure_and_judge

    try:
        return measure_and_judge(target_build)
    except Exception as error:
        is_fatal = isinstance(error, ConfigError) or _is_strict(target_build)
        print_exception(error, "error" if is_fatal else "warning")
        return Exit.COULD_NOT_TELL if is_fatal else Exit.FINE


def _is_strict(target_build: TargetBuild) -> bool:
    from cudabloat.verbs.check.budgets.policy import Policies

    policy = Policies(in_build=True).of_target_build(target_build)
    return "error" in (policy.mode, *(budget.mode for budget in policy.budgets))
