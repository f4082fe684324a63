"""Puts a verdict in a few words, for the lists of budgets in `check`, `report` and the page."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from cudabloat.base.short_names import ShortLabels
from cudabloat.base.units import Unit, format_amount, format_pair
from cudabloat.binary.model import Contributor, Status, Verdict

STATUS_WORDS: dict[Status, str] = {
    "failed": "FAILED",
    "unknown": "could not tell",
    "accepted": "accepted",
    "passed": "met",
    "skipped": "skipped",
    "unmatched": "selects nothing",
}
"""What people read for each status. The most urgent comes first."""


@dataclass(frozen=True)
class Gauge:
    """How much of its limit a verdict has used, in words and as the length of a bar."""

    verdict: Verdict
    title: str
    usage: str
    """For example, `96 of 128, 32 free`."""
    used: float | None
    """The share of an upper bound that is used. It is over 1 for a failure."""

    @property
    def name(self) -> str:
        """Return the title, with what the budget selects."""
        return f"{self.title} {self.verdict.scope}" if self.verdict.scope else self.title


def urgency(status: Status) -> int:
    """Return a key that sorts the most urgent status first."""
    return list(STATUS_WORDS).index(status)


def gauges_by_urgency(verdicts: Iterable[Verdict]) -> list[Gauge]:
    return sorted(map(gauge_of, verdicts), key=lambda gauge: urgency(gauge.verdict.status))


def gauge_of(verdict: Verdict) -> Gauge:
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
    shown, bound = format_pair(value, limit, _unit_of(verdict))
    if verdict.bound == "min":
        return Gauge(verdict, title, f"{shown}, of at least {bound}", None)
    rest = format_amount(abs(limit - value), _unit_of(verdict))
    usage = f"{shown} of {bound}, {rest} {'over' if value > limit else 'free'}"
    # Any use at all is far over a limit of 0.
    return Gauge(verdict, title, usage, value / limit if limit else value * 1e3)


def contributor_amount(contributor: Contributor, verdict: Verdict) -> str:
    """Format a contributor's value, after its baseline if it has one."""
    amounts, unit = (contributor.baseline, contributor.value), _unit_of(verdict)
    return " -> ".join(format_amount(amount, unit) for amount in amounts if amount is not None)


def contributor_labels(
    contributors: Sequence[dict[str, str]], short: ShortLabels
) -> list[list[str]]:
    """Take each contributor's labels by dimension, and return them as they are shown."""

    def display(labels: dict[str, str]) -> list[str]:
        if labels.keys() == {"kind", "part"}:
            return [f"({labels['kind']} {labels['part']})"]
        texts = [short[text] if by == "kernel" else text for by, text in labels.items()]
        return texts or ["(no source)"]

    return list(map(display, contributors))


def _unit_of(verdict: Verdict) -> Unit:
    # A build step without budgets prints its line without numpy.
    from cudabloat.library.table.metrics import METRICS

    return METRICS[verdict.metric].unit if verdict.metric in METRICS else "count"
