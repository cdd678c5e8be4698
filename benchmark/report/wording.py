"""How the report writes names and numbers."""

import math
import re
from collections.abc import Sequence

VIEW_NAMES = {
    "edge": "edge",
    "edge_onset": "edge onset",
    "node": "node",
    "node_onset": "node onset",
    "node_destination": "destination",
    "node_destination_onset": "destination onset",
}
PAPER_METRICS = {"ap": "AP", "auc": "AUC", "hits_at_10": "Hits@10"}
TASKS = ("edge", "node")
ORIGIN_MARKS = {"simulated": "Simulated data", "partial": "Partial data"}
UNDEFINED = "n/a"


def number(value: float, like: float | None = None) -> str:
    """Three decimals, or as many more as it takes to show two digits of `like`, by default of the value itself."""
    size = abs(value if like is None else like)
    return f"{value:z.{min(max(3, 1 - math.floor(math.log10(size))), 7) if size > 1e-12 else 3}f}"


def listed(names: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def printable(text: str) -> str:
    return "".join(character if character.isprintable() else repr(character)[1:-1] for character in text)


def slug(text: str) -> str:
    """Safe as a file name and as an anchor."""
    return re.sub(r"[^a-z0-9]+", "-", text.lower())[:80].strip("-")
