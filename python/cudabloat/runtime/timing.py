"""From the launches of a trace to the time of each kernel."""

from collections import defaultdict
from dataclasses import dataclass
from statistics import median, quantiles

from cudabloat.runtime.events import Launch, Trace


@dataclass(frozen=True)
class Timing:
    """The launches of one kernel with one grid and block, on one kind of GPU."""

    example: Launch
    durations: list[int]
    """Without the warm-up."""

    @property
    def median(self) -> float | None:
        return median(self.durations) if self.durations else None

    @property
    def minimum(self) -> int | None:
        return min(self.durations, default=None)

    @property
    def spread(self) -> float | None:
        """The interquartile range, as a share of the median."""
        if len(self.durations) < 2 or not self.median:
            return None
        low, _, high = quantiles(self.durations, method="inclusive")
        return (high - low) / self.median


def timings(trace: Trace, warmup: int) -> list[Timing]:
    """In the order of their first launches."""
    groups: dict[object, list[Launch]] = defaultdict(list)
    for launch in trace.launches:
        groups[launch.symbol, launch.grid, launch.block, launch.gpu].append(launch)
    return [
        Timing(group[0], [one.duration for one in group[warmup:] if one.duration is not None])
        for group in groups.values()
    ]
