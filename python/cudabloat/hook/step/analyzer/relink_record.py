"""Leaves the script of later build steps what it needs to follow a change of host code alone.

`shortcuts/relink.py` describes the record. None is left where the script could not be sure of the
result, and then the next link goes to the analyzer again.
"""

import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec
import xxhash
from msgspec.structs import replace

from cudabloat.base.files import printable
from cudabloat.base.program import as_printed
from cudabloat.base.sizes import format_size
from cudabloat.binary.manifest import manifest_body
from cudabloat.binary.model import Artifact, Member, Verdict
from cudabloat.build_tree import marks
from cudabloat.build_tree.install_scripts import install_rules
from cudabloat.build_tree.marks import AUDIT_PLAN_FILE
from cudabloat.build_tree.outline import Outline, outline_of
from cudabloat.build_tree.target_build import TargetBuild
from cudabloat.hook.step.shortcuts.relink import field

if TYPE_CHECKING:
    from cudabloat.hook.step.shortcuts.relink import RelinkRecord
    from cudabloat.verbs.check.gate.host_bounds import SizeBound


class Printed(NamedTuple):
    """What a step has printed that it would print again for the same code."""

    line: str
    """The target's line, without any change of size."""
    diagnostics: Sequence[str]


def write_relink_record(
    target_build: TargetBuild,
    artifact: Artifact,
    size_bounds: "Sequence[SizeBound]",
    baselines: Sequence[Path],
    printed: Printed,
) -> None:
    """Write the record for a target whose verdicts depend on host bytes only in `size_bounds`."""
    files = list(map(str, target_build.files))
    outline = outline_of(files, str(target_build.state_file("outlines")))
    members = outline and _members_with_fields(artifact, outline)
    if not outline or not members:
        return
    following = [bound.verdict for bound in size_bounds]
    verdicts = [_verdict_with_fields(verdict, artifact, following) for verdict in artifact.verdicts]
    file_size = _json_field(field("number", artifact.file_size))
    template = replace(artifact, file_size=file_size, members=members, verdicts=verdicts)

    line = printable(printed.line).replace(format_size(artifact.file_size), field("change"), 1)
    for verdict in (verdict for verdict in following if verdict.slack):
        line = line.replace(f"{verdict.slack} (", f"{_slack_with_field(verdict)} (")
    least = max((bound.least_growth for bound in size_bounds), default=-sys.maxsize)
    most = min((bound.most_growth for bound in size_bounds), default=sys.maxsize)
    record: RelinkRecord = {
        "inputs": marks.stamps_of(_inputs(target_build, baselines)),
        "files": files,
        "settings": [str(target_build.state_file("request")), str(target_build.plan_file)],
        "manifests": list(map(str, target_build.manifests)),
        "xxhash_folder": str(Path(xxhash.__file__).parents[1]),
        "digest": outline.digest,
        "file_size": artifact.file_size,
        "file_sizes": (artifact.file_size + least, artifact.file_size + most),
        "manifest": manifest_body(template),
        "stdout": as_printed([line]),
        "stderr": as_printed(printed.diagnostics),
    }
    marks.write_mark(target_build.state_file("relink"), record)


def _members_with_fields(artifact: Artifact, outline: Outline) -> list[Member] | None:
    """Put a field in the place of each size that the outline has, if the two agree on all."""
    numbers = {labels: number for number, labels in enumerate(outline.sizes)}
    members, sizes = [], []
    for index, member in enumerate(artifact.members):
        regions = []
        for region in member.regions:
            if (
                region.kind == "host"
                and (labels := (index, region.section, region.part)) in numbers
            ):
                sizes.append((labels, region.size))
                regions.append(replace(region, size=_json_field(field("region", numbers[labels]))))
            else:
                regions.append(region)
        members.append(replace(member, regions=regions))
    agrees = Counter(sizes) == Counter(outline.sizes.items())
    return members if agrees and outline.file_size == artifact.file_size else None


def _verdict_with_fields(
    verdict: Verdict, artifact: Artifact, following: Sequence[Verdict]
) -> Verdict:
    """Put fields in the place of a verdict's figures that follow the size of the file."""
    judged = _json_field(field("number", verdict.judged))
    if not any(verdict is bound for bound in following):
        # A bound on what a file has none of, such as PTX, counts the whole file as judged.
        is_whole_file = (verdict.judged, verdict.judged_unit) == (artifact.file_size, "bytes")
        return replace(verdict, judged=judged) if is_whole_file else verdict
    slack = verdict.slack and _json_field(f'"{_slack_with_field(verdict)}"')
    value = _json_field(field("number", verdict.value or 0))
    return replace(verdict, judged=judged, value=value, slack=slack)


def _slack_with_field(verdict: Verdict) -> str:
    assert verdict.slack and verdict.value is not None
    size = verdict.value, verdict.size_unit
    return verdict.slack.replace(f" {format_size(*size)} ", f" {field('size', *size)} ", 1)


def _json_field(text: str) -> Any:
    """Wrap text so that it goes into the manifest as it is, in the place of any value."""
    return msgspec.Raw(text)


def _inputs(target_build: TargetBuild, baselines: Sequence[Path]) -> Iterator[Path | str]:
    """Yield the files that the manifest and the verdicts were made from, but for the target's."""
    plan = target_build.plan
    # A copy of the manifest gets a folder of its own if another target's has the same name.
    others = target_build.siblings() if plan["output_dir"] else ()
    for related in (*target_build.with_linked_libraries(), *others):
        yield from (related.state_file("request"), related.plan_file)
    yield target_build.state / AUDIT_PLAN_FILE
    yield from install_rules(target_build).scripts
    yield from plan["list_files"]
    yield from (file for project in plan["projects"] for file in project["config_files"])
    yield from (file for key, file in target_build.request.lines if key == "budget")
    for folder in baselines:
        yield from (folder, *folder.rglob("*"))
    yield xxhash.__file__
    # An installation from git changes the analyzer's code, and not its version.
    modules = (module for name, module in sys.modules.items() if name.startswith("cudabloat."))
    yield from filter(None, [module.__file__ for module in modules])
