"""At build time: measure a target, write its manifest, and give the verdict."""

import sys
from pathlib import Path

from cudabloat.binary.scan import ScanOptions, scan, scan_objects
from cudabloat.budgets.check import check, facts_of, refuse_unmatched
from cudabloat.budgets.record import Budget, parse_budget, parse_mode
from cudabloat.errors import Exit
from cudabloat.files import printable
from cudabloat.hook.declared import declared_in
from cudabloat.hook.job import Job, PlannedBudget
from cudabloat.hook.objects import device_objects, sources_of_objects
from cudabloat.inputs import Input
from cudabloat.manifest import read_for_reuse, read_manifest, write_manifest
from cudabloat.model import Artifact, Build, Declaration
from cudabloat.program import complain
from cudabloat.render.verdicts import diagnostics, exit_status, summary_line
from cudabloat.table import Table


def check_target(job: Job) -> int:
    job.mark(done=False)
    plan, top = job.plan, Path(job.plan["top"])
    mode = parse_mode(plan["mode"], job.name)
    declared = list(declared_in(job.request, plan["list_files"], top))
    budgets = [*map(_budget, plan["budgets"]), *(parse_budget(item, mode) for item in declared)]

    artifact = _measure(job)
    artifact.build = Build(job.target, job.config, _toolkit_version(job), declared)
    table = Table([artifact])
    try:
        artifact.verdicts = check(table, budgets, facts_of(artifact))
    finally:
        # Before the verdict, as Make deletes an artifact whose step fails.
        write_manifest(artifact, *job.manifests)
    shared = {budget["place"] for budget in plan["budgets"] if budget["shared"]}
    for budget in budgets:
        if budget.place not in shared:
            refuse_unmatched(budget, [artifact.verdicts])

    status = exit_status(artifact.verdicts, budgets)
    print(summary_line(table))
    if damage := Input(job.files[0], artifact).damage:
        complain("error" if mode == "error" else "warning", damage)
        status = Exit.COULD_NOT_TELL if mode == "error" else status
    manifest = job.manifests[-1]
    shown = manifest.relative_to(top) if manifest.is_relative_to(top) else manifest
    for line in diagnostics(job.target, artifact.verdicts, budgets, str(shown)):
        print(line, file=sys.stderr)
    job.mark(done=status == Exit.FINE)
    return status


def audit(jobs: list[Job]) -> int:
    """Refuse a pattern that matched in none of the targets that its budget covers."""
    verdicts = [read_manifest(job.manifest).verdicts for job in jobs]
    shared = {b["place"]: b for job in jobs for b in job.plan["budgets"] if b["shared"]}
    for planned in shared.values():
        refuse_unmatched(_budget(planned), verdicts)
    return Exit.FINE


def _budget(planned: PlannedBudget) -> Budget:
    place = planned["place"]
    return parse_budget(Declaration(place, planned["table"]), parse_mode(planned["mode"], place))


def _measure(job: Job) -> Artifact:
    jobs = [job, *map(job.sibling, job.plan["inputs"])]
    compiler = job.request["CMAKE_CUDA_COMPILER"]
    options = ScanOptions(
        previous=read_for_reuse(job.manifest),
        objects={path: source for one in jobs for path, source in device_objects(one).items()},
        compiler_folder=Path(compiler).parent if compiler else None,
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
