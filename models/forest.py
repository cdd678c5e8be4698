# mypy: disable-error-code="untyped-decorator"
"""Boosted trees as plain arrays, scored without building a row of features for each candidate.

A split that sends a row to the right rules out the leaves on its left, and the row ends in the leftmost leaf that
is left (as in QuickScorer). So the leaves are bits, each node and pair is tested once, and a candidate costs one AND
for each of its parts.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numba import njit
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy.typing import NDArray

from benchmark.datasets.schema import Floats, Ints

MOST_LEAVES = 32
ALL_LEAVES = 2**MOST_LEAVES - 1

Leaves = NDArray[np.uint32]


class Part(NamedTuple):
    """Some of the features: those of item i are `columns[:, row_of[i]]`."""

    columns: Floats
    row_of: Ints


class Forest(NamedTuple):
    baseline: NDArray[np.float64]
    """[1]"""
    feature: Ints
    """[trees, MOST_LEAVES] for each split, or -1 where a tree has fewer."""
    threshold: Floats
    """[trees, MOST_LEAVES] a larger value goes to the right."""
    kept: Ints
    """[trees, MOST_LEAVES] the leaves that are still possible after going right, as bits."""
    value: NDArray[np.float64]
    """[trees, MOST_LEAVES] for each leaf, from left to right."""

    @classmethod
    def of(cls, baseline: float, trees: Sequence[Any] = ()) -> Self:
        """`trees` holds scikit-learn's array of nodes for each tree."""
        shape = len(trees), MOST_LEAVES
        splits = np.full(shape, -1, np.int64), np.zeros(shape, np.float32), np.zeros(shape, np.int64)
        forest = cls(np.array([baseline]), *splits, np.zeros(shape))
        for tree, nodes in enumerate(trees):
            forest._add(tree, nodes, nodes[0], 0)
        return forest

    def logits(self, shared: Floats, parts: Sequence[Part]) -> Floats:
        """The features are those that all items share, and then each part's."""
        if {each.shape for each in self[1:]} != {(len(self.value), MOST_LEAVES)}:
            raise ValueError("The arrays of the trees differ in shape.")
        possible, first = [], 0
        for columns in (shared[:, None], *(part.columns for part in parts)):
            possible.append(_possible(np.ascontiguousarray(columns), self.feature - first, self.threshold, self.kept))
            first += len(columns)
        possible[1] &= possible[0]
        sums = np.full(len(parts[0].row_of), self.baseline[0])
        _add_leaves(sums, tuple(possible[1:]), tuple(part.row_of.astype(np.uint32) for part in parts), self.value)
        return sums.astype(np.float32)

    def _add(self, tree: int, nodes: Any, node: Any, first_leaf: int) -> int:
        """Returns the number of the next leaf after this node's."""
        if node["is_leaf"]:
            self.value[tree, first_leaf] = node["value"]
            return first_leaf + 1
        middle = self._add(tree, nodes, nodes[node["left"]], first_leaf)
        self.feature[tree, middle], self.threshold[tree, middle] = node["feature_idx"], node["num_threshold"]
        self.kept[tree, middle] = ALL_LEAVES ^ (2**middle - 2**first_leaf)
        return self._add(tree, nodes, nodes[node["right"]], middle)


@njit(cache=True)
def _possible(columns: Floats, feature: Ints, threshold: Floats, kept: Ints) -> Leaves:
    """[trees, rows] the leaves that these columns leave possible."""
    leaves = np.full((len(feature), columns.shape[1]), ALL_LEAVES, np.uint32)
    for tree in range(len(feature)):
        for split in range(MOST_LEAVES):
            if 0 <= feature[tree, split] < len(columns):
                column, limit, bits = columns[feature[tree, split]], threshold[tree, split], kept[tree, split]
                out, if_right, if_left = leaves[tree], np.uint32(bits), np.uint32(ALL_LEAVES)
                for row in range(len(column)):
                    out[row] &= if_right if column[row] > limit else if_left
    return leaves


@njit(cache=True)
def _add_leaves(
    sums: NDArray[np.float64], possible: tuple[Leaves, ...], rows: tuple[Leaves, ...], value: NDArray[np.float64]
) -> None:
    leaves = np.empty(len(sums), np.uint32)
    for tree in range(len(value)):
        leaves[:] = ALL_LEAVES
        for part in range(len(possible)):
            of_rows, row_of = possible[part][tree], rows[part]
            for item in range(len(sums)):
                leaves[item] &= of_rows[row_of[item]]
        for item in range(len(sums)):
            # The last bit keeps damaged weights from reading past the leaves.
            sums[item] += value[tree, trailing_zeros(leaves[item] | np.uint32(1 << MOST_LEAVES - 1))]
