"""How the report writes names and numbers."""

import math
from collections.abc import Sequence
from statistics import fmean, stdev

VIEW_NAMES = {
    "edge": "edge",
    "edge_onset": "edge onset",
    "node": "node",
    "node_onset": "node onset",
    "node_destination": "destination",
    "node_destination_onset": "destination onset",
}
METRIC_NAMES = {"ap": "AP", "auc": "AUC", "hits_at_1": "Hits@1", "hits_at_10": "Hits@10"}
ORIGIN_MARKS = {"simulated": "Simulated data", "partial": "Partial data"}
UNDEFINED = "n/a"


def number(value: float, like: float | None = None) -> str:
    """Three decimals, or as many more as it takes to show two digits of `like`, by default of the value itself."""
    size = abs(value if like is None else like)
    return f"{value:.{min(max(3, 1 - math.floor(math.log10(size))), 7) if size > 1e-12 else 3}f}"


def over_seeds(values: Sequence[float]) -> str:
    """The mean, and the standard deviation where the seeds differ."""
    if not values:
        return UNDEFINED
    mean = fmean(values)
    return number(mean) + (f" ± {number(stdev(values), mean)}" if len(set(values)) > 1 else "")


def listed(names: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
