"""At build time: measure a target, run the gate, and write the manifest."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path

from cudabloat.binary.scan import ScanOptions
from cudabloat.budgets import gate
from cudabloat.budgets.audit import NO_DEVICE_CODE
from cudabloat.budgets.policy import Policies
from cudabloat.build_tree.job import Job
from cudabloat.build_tree.measuring import measure
from cudabloat.errors import ConfigError, Exit
from cudabloat.files import shell_command
from cudabloat.hook.closing import read_agenda
from cudabloat.inputs import Input, open_target
from cudabloat.library import Library
from cudabloat.manifest import read_for_reuse, write_manifest
from cudabloat.program import complain
from cudabloat.render.accepted import report_acceptance
from cudabloat.render.verdicts import Reader, diagnostics, summary_lines


def check_target(job: Job) -> int:
    job.mark(done=False)
    policies = Policies(in_build=True)
    policy, previous = policies.of_job(job), read_for_reuse(job.manifest)
    artifact = measure(job, ScanOptions(previous=previous))
    if not artifact:
        job.mark_host_only()
        if job.plan["is_alone"] and read_agenda(job.state).has_budgets:
            complain(NO_DEVICE_CODE.severity, NO_DEVICE_CODE.message)
        return Exit.FINE

    assert artifact.build
    artifact.build.budgets = list(policy.declarations)
    artifact.build.config_files = [one.name for one in policy.settings if one.has_settings]
    artifact.build.mode = job.plan["projects"][0]["mode"] or None
    library = Library([Input(job.files[0], artifact, job.files, job)])
    try:
        result = gate.check(library, policies, gate.Context(step=job))
        artifact.verdicts = result.verdicts
    finally:
        # Before the verdict is given, as Make deletes an artifact whose step fails.
        write_manifest(artifact, *job.manifests)

    for line in summary_lines(result, previous):
        print(line)
    manifest = _from_top(job, job.manifests[-1])
    reader = Reader(Path(job.plan["top"]), _accept_command(job), _program(), manifest)
    for line in diagnostics(result, reader):
        print(line, file=sys.stderr)
    job.mark(done=result.status == Exit.FINE)
    return result.status


def accept_targets(state: Path, config: str, names: Sequence[str] = ()) -> int:
    """Make the baselines from the last manifests, which a failed build has written too."""
    covered = (Job(state, f"{name}.{config}") for name in names or read_agenda(state).ratchets)
    jobs = [job for job in covered if job.manifest.exists() or job.is_awaited]
    if not jobs:
        raise ConfigError("no target has a growth budget, so there is no baseline to write")
    built, status = [job for job in jobs if job.manifest.exists()], Exit.COULD_NOT_TELL
    if built:
        inputs = (open_target(job, ScanOptions()) for job in built)
        library = Library(list(filter(None, inputs)))
        context = gate.Context(singled_out=names, step=built[0])
        status = report_acceptance(gate.accept(library, Policies(in_build=True), context))
    if waiting := ", ".join(job.target for job in jobs if job not in built):
        complain("warning" if built else "error", f"not built yet, so not accepted: {waiting}")
    return status


def _accept_command(job: Job) -> str:
    words = ["cmake", "--build", _from_top(job, Path(job.plan["build"]))]
    if job.plan["multi_config"]:
        words += ["--config", job.config]
    return shell_command(*words, "--target", "cudabloat_accept")


def _program() -> list[str]:
    """A project that fetches CudaBloat has it only in the build's private environment."""
    is_on_path = str(Path(sys.executable).parent) in os.get_exec_path()
    return ["cudabloat"] if is_on_path else [sys.executable, "-m", "cudabloat"]


def _from_top(job: Job, path: Path) -> str:
    top = job.plan["top"]
    return str(path.relative_to(top) if path.is_relative_to(top) else path)
