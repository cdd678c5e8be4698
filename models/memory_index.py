"""The ledgers behind `Memory`. They hold the whole log, so models reach them only through `Memory`."""

from collections.abc import Iterable, Iterator

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray

from benchmark.datasets.dataset import Dataset
from benchmark.datasets.schema import Ints
from benchmark.models.ledger import Entries, Ledger

PAIRS_AT_ONCE = 1 << 20


class MemoryIndex:
    """Items are each node as a source and as a destination, the network, each pair, and last the unknown pair."""

    def __init__(self, dataset: Dataset, half_lives: Iterable[float]) -> None:
        self._dataset, self._roster = dataset, dataset.roster
        self.roles = np.arange(2 * len(self._roster)).reshape(-1, 2)
        self.network = self.roles.size
        self._keys = self._distinct_pairs()
        items = np.arange(self.network + 1 + len(self._keys))
        self._pair_items = items[self.network + 1 :]
        clock = np.append(dataset.clock, dataset.clock[-1] + 1)

        self.traffic = Ledger(len(items), clock, (), self._traffic)
        self.attacks = Ledger(len(items), clock, half_lives, self._attacks)
        self.first_seen, self.first_attacked = self.traffic.first_windows(items), self.attacks.first_windows(items)
        self.new_peers = Ledger(self.network + 1, clock, (), self._new_peers)

    def pairs(self, source: NDArray[np.integer], destination: NDArray[np.integer]) -> Ints:
        keys = self._roster.pair_keys(destination, source)
        rows = self._keys.searchsorted(keys)
        return self._pair_items[np.where(self._keys[rows] == keys, rows, -1)]

    def _distinct_pairs(self) -> Ints:
        """Sorted by destination, as the windows are. The last key is above all others, and is the unknown pair's."""
        attacks = self._dataset.attacks
        parts = [np.append(self._roster.pair_keys(attacks.destination, attacks.source), len(self._roster) ** 2)]
        pending = 0
        for window in self._dataset.windows:
            parts.append(self._roster.pair_keys(window.destination, window.source))
            pending += len(parts[-1])
            if pending > max(PAIRS_AT_ONCE, len(parts[0])):
                parts, pending = [distinct(parts)], 0
        return distinct(parts)

    def _traffic(self) -> Iterator[Entries]:
        for position, window in enumerate(self._dataset.windows):
            events, sent_and_received = window.edge_features[:, 0], window.node_features[:, 1::-1]
            items = [self.pairs(window.source, window.destination), self.roles[window.nodes].ravel()]
            amounts = np.concatenate([events, sent_and_received.ravel(), [events.sum()]])
            yield _entries(position, np.append(np.concatenate(items), self.network)[amounts > 0], amounts[amounts > 0])

    def _attacks(self) -> Iterator[Entries]:
        attacks = self._dataset.attacks
        # A pair counts once in a window, however many relations join it.
        position, source, destination = np.unique([attacks.window, attacks.source, attacks.destination], axis=1)
        yield _entries(position, self.pairs(source, destination), 1)
        yield from self._by_role(position, source, destination)

    def _new_peers(self) -> Iterator[Entries]:
        first = self.first_seen[self._pair_items[:-1]]
        order = np.argsort(first)[: np.count_nonzero(first < len(self._dataset))]
        destination, source = self._roster.pair_ends(self._keys[order])
        yield from self._by_role(first[order], source, destination)

    def _by_role(self, position: Ints, source: Ints, destination: Ints) -> Iterator[Entries]:
        for items in (self.roles[source, 0], self.roles[destination, 1], np.full(len(source), self.network)):
            yield _entries(position, items, 1)


def distinct(parts: list[Ints]) -> Ints:
    """The sorted union. NumPy's `unique` hashes integers, which is several times slower."""
    keys: Ints = torch.from_numpy(np.sort(np.concatenate(parts))).unique_consecutive().numpy()
    return keys


def _entries(position: ArrayLike, items: Ints, amount: ArrayLike) -> Entries:
    return Entries(np.full(len(items), position, np.int64), items, np.full(len(items), amount, np.float64))
