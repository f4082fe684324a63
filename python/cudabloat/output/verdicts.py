"""Puts a verdict in a few words, for the lists of budgets in `check`, `report` and the page."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from cudabloat.base.short_names import ShortLabels
from cudabloat.base.sizes import common_unit
from cudabloat.base.units import Unit, format_amount, format_pair, plural
from cudabloat.binary.model import Contributor, Status, Verdict

STATUS_WORDS: dict[Status, str] = {
    "failed": "FAILED",
    "unknown": "could not tell",
    "accepted": "accepted",
    "passed": "met",
    "skipped": "skipped",
    "unmatched": "matches nothing",
}
"""What people read for each status. The most urgent comes first."""

_OUTCOMES = (
    _FAILED := "failed",
    _NOT_CHECKED := "not checked",
    _PARTLY_CHECKED := "checked only in part",
    _ACCEPTED := "accepted",
    _MET := "met",
    _PARTLY_MATCHED := "met but matched only in part",
    _SKIPPED := "skipped",
    _UNMATCHED := "matched nothing",
)
"""How a whole budget can come out. The most urgent comes first."""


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


def count_budgets(verdicts: Iterable[Verdict]) -> str:
    """Count budgets by how they came out, the worst first: `1 budget failed, 2 met`.

    A budget is one table of the user's, however many bounds and targets it has.
    """
    by_budget = defaultdict(list)
    for verdict in verdicts:
        # The manifests of the first release tell budgets apart only by their places.
        by_budget[verdict.budget or verdict.place].append(verdict)
    counts = Counter(map(_outcome_of_budget, by_budget.values()))
    phrases: list[str] = []
    for outcome in _OUTCOMES:
        if count := counts[outcome]:
            phrases.append(f"{count if phrases else plural(count, 'budget')} {outcome}")
    return ", ".join(phrases) or "no budgets"


def _outcome_of_budget(verdicts: Sequence[Verdict]) -> str:
    statuses = {verdict.status for verdict in verdicts}
    if "failed" in statuses:
        return _FAILED
    if "unknown" in statuses:
        return _PARTLY_CHECKED if "passed" in statuses else _NOT_CHECKED
    if "accepted" in statuses:
        return _ACCEPTED
    if "passed" not in statuses:
        return _UNMATCHED if "unmatched" in statuses else _SKIPPED
    # A pattern has to match in only one of the targets.
    unmatched: dict[str, set[str]] = {verdict.target: set() for verdict in verdicts}
    for verdict in verdicts:
        if not verdict.optional:
            unmatched[verdict.target].update(verdict.patterns)
    return _PARTLY_MATCHED if set.intersection(*unmatched.values()) else _MET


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
    shown, bound = format_pair(value, limit, _unit_of(verdict), verdict.size_unit)
    if verdict.bound == "min":
        return Gauge(verdict, title, f"{shown}, of at least {bound}", None)
    if not limit:
        # Any use at all is far over a limit of 0.
        return Gauge(verdict, title, f"{shown}, where none is allowed", value * 1e3)
    rest = format_amount(abs(limit - value), _unit_of(verdict), verdict.size_unit)
    usage = f"{shown} of {bound}, {rest} {'over' if value > limit else 'free'}"
    return Gauge(verdict, title, usage, value / limit)


def contributor_amount(contributor: Contributor, verdict: Verdict) -> str:
    """Format a contributor's value, after its baseline if it has one, in its list's unit."""
    listed = [
        amount or 0 for item in verdict.contributors for amount in (item.baseline, item.value)
    ]
    size_unit = common_unit(listed, verdict.size_unit)
    amounts, unit = (contributor.baseline, contributor.value), _unit_of(verdict)
    known = (amount for amount in amounts if amount is not None)
    return " -> ".join(format_amount(amount, unit, size_unit) for amount in known)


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
