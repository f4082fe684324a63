"""A figure has changed between two runs only if it differs by more than runs do anyway.

The allowance is the spread within each run, plus a share of the figure and an amount that depend on
what is counted. Values that fall into clusters have no median that stands for them all, so they are
compared cluster by cluster.
"""

from typing import NamedTuple

from cudabloat.profilers.counter_sets import DURATION
from cudabloat.profilers.sample import TIMER_NOISE, TRAFFIC_NOISE, Cluster, Sample, why_times_vary
from cudabloat.verbs.diff.result_of_runs import FigureChange, FigureStatus

# These counters of ncu count what the code does, and are the same in every run. The others count
# what the hardware makes of it.
_EXACT = (
    *("launch__", "sm__maximum_warps", "inst_", "thread_inst_", "branch_inst_", "sass__"),
    *("memory_", "l1tex__t_bytes_pipe_lsu_mem_global", "smsp__inst_executed.sum"),
)
# Two runs differ by more than the launches of one do: by a share of the figure, and by an amount.
_TIME_SHARE, _COUNTER_SHARE = 0.02, 0.1
_AMOUNT_BY_UNIT = {"ns": 200, "byte": TRAFFIC_NOISE, "sector": TRAFFIC_NOISE // 32}
_COUNT_AMOUNT, _RATIO_AMOUNT = 100, 1
_ENOUGH_FOR_A_SPREAD, _ENOUGH_FOR_QUARTILES = 3, 8
_OBVIOUS_FACTOR = 2
"""A figure that differs by this factor has changed, however few launches there are."""
_OUTLIER_SHARE = 0.05
"""A cluster is the same if its share of the launches differs by no more than this."""


def compare_samples(
    metric: str, unit: str, old: Sample | None, new: Sample | None, bias: float = 0
) -> FigureChange:
    """Compare the values of a metric in two runs. A run without any had only its warm-up.

    `bias` is by how much they may differ because the runs were measured in different ways.
    """
    figure = _Figure(metric, unit, bias)
    name, before, after = figure.name, figure.median(old), figure.median(new)
    if not old or not new or before is None or after is None:
        cause = figure.why_no_median(new) or figure.why_no_median(old)
        is_same = old and new and figure.has_same_clusters(old, new)
        status: FigureStatus = "no change" if is_same else "unknown"
        return FigureChange(name, unit, before, after, status, cause=cause)

    spread = round(figure.allowance(old, new), 2)
    if abs(after - before) <= spread:
        return FigureChange(name, unit, before, after, "no change", spread)
    has_spread = figure.is_exact or min(len(old.values), len(new.values)) >= _ENOUGH_FOR_A_SPREAD
    if not has_spread and max(before, after) < _OBVIOUS_FACTOR * min(before, after) + spread:
        cause = f"it takes {_ENOUGH_FOR_A_SPREAD} launches to tell a small change from the spread"
        return FigureChange(name, unit, before, after, "unknown", cause=cause)
    percent = round(100 * (after - before) / before, 1) if before else None
    status = "grew" if after > before else "fell"
    return FigureChange(name, unit, before, after, status, spread, percent)


def added_or_removed(metric: str, unit: str, sample: Sample | None, is_added: bool) -> FigureChange:
    """Describe a metric of a kernel that only one of the runs has launched."""
    figure = _Figure(metric, unit)
    if is_added:
        return FigureChange(figure.name, unit, None, figure.median(sample), "added")
    return FigureChange(figure.name, unit, figure.median(sample), None, "removed")


class _Figure(NamedTuple):
    """The time or a counter, which knows how much its values vary."""

    metric: str
    unit: str
    bias: float = 0

    @property
    def name(self) -> str:
        return "time" if self.metric == DURATION else self.metric

    @property
    def is_exact(self) -> bool:
        return self.metric.startswith(_EXACT)

    def median(self, sample: Sample | None) -> float | None:
        """Return the median, if that stands for all the values."""
        return None if not sample or self.why_no_median(sample) else sample.median

    def why_no_median(self, sample: Sample | None) -> str | None:
        if not sample:
            return "it ran only in its warm-up"
        if self.metric == DURATION:
            return why_times_vary(sample)
        return "its values fall into clusters" if len(self._clusters(sample)) > 1 else None

    def has_same_clusters(self, old: Sample, new: Sample) -> bool:
        old_clusters, new_clusters = self._clusters(old), self._clusters(new)
        return len(old_clusters) == len(new_clusters) > 1 and all(
            abs(old_share - new_share) <= _OUTLIER_SHARE
            and abs(before.median - after.median) <= self.allowance(before, after)
            for (old_share, before), (new_share, after) in zip(old_clusters, new_clusters)
        )

    def allowance(self, old: Sample, new: Sample) -> float:
        """Return the largest difference of two medians that is no change."""
        share = 0 if self.is_exact else _TIME_SHARE if self.unit == "ns" else _COUNTER_SHARE
        between_runs = share * min(old.median, new.median) + self._noise(old)
        return _spread(old) + _spread(new) + between_runs + self.bias

    def _clusters(self, sample: Sample) -> list[Cluster]:
        return sample.clusters(TIMER_NOISE if self.unit == "ns" else self._noise(sample))

    def _noise(self, sample: Sample) -> float:
        if self.is_exact:
            return 0
        is_count = isinstance(sample.values[0], int)
        return _AMOUNT_BY_UNIT.get(self.unit, _COUNT_AMOUNT if is_count else _RATIO_AMOUNT)


def _spread(sample: Sample) -> float:
    """Return the interquartile range, or the whole range of only a few values."""
    if len(sample.values) >= _ENOUGH_FOR_QUARTILES:
        return sample.spread
    return sample.values[-1] - sample.values[0]
