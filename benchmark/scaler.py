"""Feature scaling, fitted on training windows."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np

from benchmark.datasets.schema import Floats
from benchmark.datasets.window import Window


@dataclass(frozen=True, eq=False)
class Scaler:
    """A signed logarithm, divided by the root mean square of each column's non-zero values.

    Nothing is centred, so zero still means idle, and a rare feature such as an attack count is not blown up.
    """

    node_scale: Floats
    edge_scale: Floats

    @classmethod
    def fit(cls, windows: Iterable[Window]) -> Self:
        node_sums, edge_sums = zip(*((_sums(w.node_features), _sums(w.edge_features)) for w in windows), strict=True)
        return cls(_scale(node_sums), _scale(edge_sums))

    def nodes(self, features: Floats) -> Floats:
        return _signed_log(features) / self.node_scale

    def edges(self, features: Floats) -> Floats:
        return _signed_log(features) / self.edge_scale


def _signed_log(features: Floats) -> Floats:
    logs: Floats = np.abs(features)
    np.log1p(logs, out=logs)
    return np.copysign(logs, features, out=logs)


def _sums(features: Floats) -> np.ndarray:
    return np.stack([np.square(_signed_log(features)).sum(0, dtype=np.float64), np.count_nonzero(features, 0)])


def _scale(sums: tuple[np.ndarray, ...]) -> Floats:
    squares, counts = np.sum(sums, 0)
    return np.where(squares > 0, np.sqrt(squares / np.maximum(counts, 1)), 1).astype(np.float32)
