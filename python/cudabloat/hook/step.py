"""At build time: measure a target, write its manifest, and give the verdict."""

import sys
from pathlib import Path

from cudabloat.binary.images import Images
from cudabloat.binary.scan import ScanOptions, scan, scan_objects
from cudabloat.budgets.check import accept, check, refuse_unmatched
from cudabloat.budgets.record import Budget, Folder, parse_budget, parse_mode
from cudabloat.budgets.selection import Facts, facts_of
from cudabloat.errors import ConfigError, Exit
from cudabloat.files import printable, shell_command
from cudabloat.hook.declared import declared_in
from cudabloat.hook.job import Job, PlannedBudget
from cudabloat.hook.objects import device_objects, sources_of_objects
from cudabloat.inputs import Input
from cudabloat.manifest import read_for_reuse, read_manifest, write_manifest
from cudabloat.model import Artifact, Build, Declaration
from cudabloat.program import complain
from cudabloat.render.verdicts import diagnostics, exit_status, summary_line
from cudabloat.table.code import Code
from cudabloat.table.rows import Table


def check_target(job: Job) -> int:
    job.mark(done=False)
    plan, top = job.plan, Path(job.plan["top"])
    mode, (declared, budgets) = plan["mode"], _budgets(job)
    previous = read_for_reuse(job.manifest)
    artifact = _measure(job, previous)
    artifact.build = Build(job.target, job.config, _toolkit_version(job), declared)
    table = Table([artifact])
    code = Code(table, [Images(job.target, job.files)], job.compiler_folder)
    try:
        artifact.verdicts = check(code, budgets, _facts(artifact))
    finally:
        # Before the verdict, as Make deletes an artifact whose step fails.
        write_manifest(artifact, *job.manifests)
    audited = {budget["place"] for budget in plan["budgets"] if budget["audited"]}
    for budget in budgets:
        if budget.place not in audited:
            refuse_unmatched(budget, [artifact.verdicts])

    status = exit_status(artifact.verdicts, budgets)
    shared = {budget["place"] for budget in plan["budgets"] if budget["shared"]}
    print(summary_line(table, previous, shared))
    if damage := Input(job.files[0], artifact).damage:
        complain("error" if mode == "error" else "warning", damage)
        status = Exit.COULD_NOT_TELL if mode == "error" else status
    manifest, build = (
        str(path.relative_to(top) if path.is_relative_to(top) else path)
        for path in (job.manifests[-1], Path(plan["build"]))
    )
    config = ["--config", job.config] * plan["multi_config"]
    command = shell_command("cmake", "--build", build, *config, "--target", "cudabloat_accept")
    for line in diagnostics(job.target, artifact.verdicts, budgets, manifest, command):
        print(line, file=sys.stderr)
    job.mark(done=status == Exit.FINE)
    return status


def audit(jobs: list[Job]) -> int:
    """Refuse a pattern that matched in none of the targets that its budget covers."""
    verdicts = [read_manifest(job.manifest).verdicts for job in jobs]
    shared = {b["place"]: b for job in jobs for b in job.plan["budgets"] if b["audited"]}
    for planned in shared.values():
        refuse_unmatched(_budget(planned), verdicts)
    return Exit.FINE


def accept_targets(jobs: list[Job]) -> int:
    """Make the baselines from the last manifests, which a failed build has written too."""
    if not jobs:
        raise ConfigError("no target has a growth budget, so there is no baseline to write")
    built = [job for job in jobs if job.manifest.exists()]
    for job in built:
        artifact = read_manifest(job.manifest)
        for label in accept(Table([artifact]), _budgets(job)[1], _facts(artifact)):
            print(printable(f"cudabloat: {job.target}: accepted as {label}"))
    if waiting := ", ".join(job.target for job in jobs if job not in built):
        complain("warning" if built else "error", f"not built yet, so not accepted: {waiting}")
    return Exit.FINE if built else Exit.COULD_NOT_TELL


def _facts(artifact: Artifact) -> Facts:
    return facts_of(artifact) | {"in_build": "yes"}


def _budgets(job: Job) -> tuple[list[Declaration], list[Budget]]:
    """What the target's CMake code declares, and all its budgets."""
    plan = job.plan
    declared = list(declared_in(job.request, plan["list_files"], Path(plan["top"])))
    mode, baseline = parse_mode(plan["mode"], job.name), Folder(*plan["baseline"])
    own = (parse_budget(declaration, mode, baseline) for declaration in declared)
    return declared, [*map(_budget, plan["budgets"]), *own]


def _budget(planned: PlannedBudget) -> Budget:
    place, baseline = planned["place"], Folder(*planned["baseline"])
    mode = parse_mode(planned["mode"], place)
    return parse_budget(Declaration(place, planned["table"]), mode, baseline)


def _measure(job: Job, previous: Artifact | None) -> Artifact:
    jobs = [job, *map(job.sibling, job.plan["inputs"])]
    options = ScanOptions(
        previous=previous,
        objects={path: source for one in jobs for path, source in device_objects(one).items()},
        compiler_folder=job.compiler_folder,
    )
    if not job.plan["is_object_library"]:
        return scan(job.files[0], options)
    sources = sources_of_objects(job)
    members = {
        p: f"{sources[p]}{p.suffix}" if p in sources else printable(p.name) for p in job.files
    }
    return scan_objects(job.target, members, options)


def _toolkit_version(job: Job) -> str | None:
    request = job.request
    is_nvcc = request["CMAKE_CUDA_COMPILER_ID"] == "NVIDIA"
    return request[f"CMAKE_CUDA_COMPILER{'' if is_nvcc else '_TOOLKIT'}_VERSION"] or None
