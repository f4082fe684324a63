"""The overview of a build: each target with its budgets, failures first."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from cudabloat.arch import arch_order
from cudabloat.files import printable
from cudabloat.model import Artifact, Status, Verdict
from cudabloat.render.sheets import Sheet, figure
from cudabloat.render.verdicts import unit_of
from cudabloat.table.dimensions import ARCH, FILE
from cudabloat.table.metrics import METRICS
from cudabloat.table.query import query
from cudabloat.table.rows import Table
from cudabloat.units import format_amount, format_pair

_WORDS: dict[Status, str] = {
    "failed": "FAILED",
    "unknown": "could not tell",
    "passed": "met",
    "skipped": "skipped",
    "unmatched": "selects nothing",
}
"""The most urgent first."""
_FIGURES = [METRICS[name] for name in ("kernels", "device_size", "file_size")]
_BAR = 10


@dataclass(frozen=True)
class Gauge:
    """One bound of a budget, in words."""

    verdict: Verdict
    title: str
    usage: str
    """Such as `96 of 128, 32 free`."""
    used: float | None
    """The share of an upper bound, which is over 1 for a failure."""


@dataclass(frozen=True)
class Target:
    artifact: Artifact
    name: str
    status: Status | None
    """That of its most urgent budget."""
    figures: dict[str, str]
    archs: list[str]
    gauges: list[Gauge]

    @property
    def outcome(self) -> str:
        counts = Counter(gauge.verdict.status for gauge in self.gauges)
        return ", ".join(f"{counts[s]} {word}" for s, word in _WORDS.items() if counts[s]) or "none"


def targets_of(table: Table) -> list[Target]:
    nodes = {node.label: node for node in query(table, None, [FILE, ARCH], _FIGURES).children}
    names = Counter(artifact.target for artifact in table.artifacts)
    targets = []
    for artifact in (artifact for artifact in table.artifacts if artifact.file in nodes):
        node, name = nodes[artifact.file], artifact.target
        if names[name] > 1:
            name += f" ({(artifact.build and artifact.build.config) or artifact.file})"
        gauges = sorted(map(_gauge, artifact.verdicts), key=lambda g: _urgency(g.verdict.status))
        status = gauges[0].verdict.status if gauges else None
        figures = {metric.name: figure(node, metric) for metric in _FIGURES}
        archs = sorted((arch.label for arch in node.children if arch.label), key=arch_order)
        targets.append(Target(artifact, name, status, figures, archs, gauges))
    return sorted(targets, key=lambda t: (min(_urgency(t.status), 2), -t.artifact.file_size))


def _urgency(status: Status | None) -> int:
    return list(_WORDS).index(status or "passed")


def _gauge(verdict: Verdict) -> Gauge:
    name, value, limit = verdict.metric or "", verdict.value, verdict.limit
    title = {
        "min": f"least {name}",
        "growth": f"growth of {name}",
        "require": f"require {name}",
        "forbid": f"forbid {name}",
        "gpus": f"code for sm_{limit}",
    }.get(verdict.bound or "", name or "budget")
    if value is None or limit is None:
        return Gauge(verdict, title, "", None)
    if verdict.bound == "require":
        return Gauge(verdict, title, "in every kernel" if value else "missing", None)
    if verdict.bound == "forbid":
        return Gauge(verdict, title, f"{value:,} found" if value else "none found", None)
    shown, bound = format_pair(value, limit, unit_of(verdict))
    if verdict.bound == "min":
        return Gauge(verdict, title, f"{shown}, of at least {bound}", None)
    rest = format_amount(abs(limit - value), unit_of(verdict))
    usage = f"{shown} of {bound}, {rest} {'over' if value > limit else 'free'}"
    # Any use of a budget of none is far over it.
    return Gauge(verdict, title, usage, value / limit if limit else value * 1e3)


def target_sheets(targets: list[Target]) -> Iterator[Sheet]:
    rows = [[printable(t.name), t.outcome, *t.figures.values()] for t in targets]
    yield Sheet(["target", "budgets"], [metric.name for metric in _FIGURES], rows)

    sheet = Sheet(["target", "budget", "status", "declared at"], ["usage", ""])
    gauges = [(target, gauge) for target in targets for gauge in target.gauges]
    for target, gauge in sorted(gauges, key=lambda pair: _urgency(pair[1].verdict.status)):
        verdict = gauge.verdict
        labels = target.name, f"{gauge.title} {verdict.scope or ''}", _WORDS[verdict.status]
        sheet.rows.append([*map(printable, (*labels, verdict.place)), gauge.usage, _bar(gauge)])
    yield sheet


def _bar(gauge: Gauge) -> str:
    if gauge.used is None:
        return ""
    filled = min(round(gauge.used * _BAR), _BAR)
    return f"[{'#' * filled}{'.' * (_BAR - filled)}]{'+' if gauge.used > 1 else ' '}"
