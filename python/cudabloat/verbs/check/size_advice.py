"""Works out what to ask of `cudabloat advise` for a target that is over a cap on its size."""

from pathlib import Path

from cudabloat.binary.model import Artifact, Verdict
from cudabloat.library.library import Input
from cudabloat.library.table.metrics import METRICS
from cudabloat.verbs.check.result import AdviceRequest, CheckResult


def advice_requests(result: CheckResult) -> list[AdviceRequest]:
    """List a request for each target that has failed a cap on a size."""
    requests = []
    for target in result.targets:
        verdicts, item = target.outcome.verdicts, target.library.input
        if not (failures := list(filter(_is_over_size_cap, verdicts))):
            continue
        caps = (failure.limit for failure in failures if _is_on_whole_file(failure, item.artifact))
        fit = min(filter(None, caps), default=None)
        gpus = {verdict.limit for verdict in verdicts if verdict.bound == "gpus" and verdict.limit}
        path = _path_of_target(item)
        # A revision or a build folder stands for all its targets, whose total has no cap.
        if not path:
            path, fit = item.target_build.build_folder if item.target_build else item.path, None
        requests.append(AdviceRequest(target.outcome, path, fit, sorted(gpus)))
    return requests


def _is_over_size_cap(verdict: Verdict) -> bool:
    metric = METRICS.get(verdict.metric or "")
    is_size = metric is not None and metric.unit == "bytes" and metric.rollup == "sum"
    return is_size and verdict.bound == "max" and verdict.status == "failed"


def _is_on_whole_file(failure: Verdict, artifact: Artifact) -> bool:
    """Tell whether a plan that fits the file under this cap is sure to meet it.

    With a cap on a part, such as the device code or one architecture, it may shrink another part.
    """
    return METRICS[failure.metric or ""].counts_host_bytes and failure.value == artifact.file_size


def _path_of_target(item: Input) -> Path | None:
    """Return a path that stands for this target alone, if there is one."""
    if item.commit:
        return None
    if item.path.is_file():
        return item.path
    return item.binaries[0] if len(item.binaries) == 1 else None
