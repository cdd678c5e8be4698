"""A data set under its protocol, as the samples that models see."""

import hashlib
from collections.abc import Callable, Hashable, Sequence
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import psutil
import torch
from cachetools import LRUCache
from torch import Tensor

from benchmark import candidates as pairs
from benchmark.datasets.dataset import Dataset
from benchmark.datasets.schema import Ints
from benchmark.datasets.window import Attacks, Window, with_label_features
from benchmark.lazy_sequence import LazySequence
from benchmark.models.memory import Archive
from benchmark.models.past import Candidates, Example, KnownAttacks, Labels, Past
from benchmark.models.snapshot import Snapshot
from benchmark.scaler import Scaler
from benchmark.specs import LabelDelay
from benchmark.splits import RECENT, Split, split_targets

T = TypeVar("T")

CPU = torch.device("cpu")
SCALER_WINDOWS = 128
CACHE_SHARE_OF_MEMORY = 0.2
LARGEST_KEPT_PAST = 4 << 20


class Problem:
    """Targets are positions in the data set. `len(dataset)` is the window after the log ends."""

    def __init__(
        self, dataset: Dataset, label_delay: LabelDelay = 0, device: torch.device = CPU, scaler: Scaler | None = None
    ) -> None:
        self.dataset, self.roster, self.device = dataset, dataset.roster, device
        self.label_delay = label_delay if dataset.rules.label_features else "never"
        self.targets = split_targets(dataset)
        self._given_scaler = scaler
        self._clock = np.append(dataset.clock, dataset.clock[-1] + 1)
        self._capture_starts = np.array([capture.start for capture in dataset.captures])
        attacks = dataset.attacks
        self._attacks = [dataset.clock[attacks.window], attacks.source, attacks.destination, attacks.count]
        self._archive = Archive(dataset, device)
        memory = torch.cuda.mem_get_info(device)[1] if device.type == "cuda" else psutil.virtual_memory().total
        self._cache: LRUCache[Hashable, Any] = LRUCache(memory * CACHE_SHARE_OF_MEMORY, getsizeof=_bytes_held)

    @cached_property
    def scaler(self) -> Scaler:
        """Fitted on first use, as listing candidates and judging outside scores need none."""
        return self._given_scaler or self._fit_scaler()

    def past(self, target: int, history: int) -> Past:
        return self._cached(("past", target, history), lambda: self._build_past(target, history))

    def candidate_keys(self, target: int) -> Ints:
        """The pairs scored in validation and test, the same for all models and seeds."""
        if self.dataset.rules.candidates == "all":
            return self._all_pairs
        return self._cached(("keys", target), lambda: self._choose_candidates(target))

    def candidates(self, target: int) -> Candidates:
        if self.dataset.rules.candidates == "all":
            return self._all_candidates
        return self._candidates_of(self.candidate_keys(target))

    def attacks(self, target: int) -> Attacks:
        """The truth, for losses and metrics. It never reaches a model's input."""
        return self.dataset.attacks.between(target, target + 1)

    def positive_keys(self, target: int) -> Ints:
        attacks = self.attacks(target)
        return pairs.distinct([self.roster.pair_keys(attacks.source, attacks.destination)])

    def example(self, target: int, history: int) -> Example:
        """A sample with all its candidates."""
        is_positive = np.isin(self.candidate_keys(target), self.positive_keys(target))
        labels = Labels(self._host_labels(target), self._tensor(is_positive, np.float32))
        return Example(self.past(target, history), self.candidates(target), labels)

    def training_example(self, target: int, history: int, rng: np.random.Generator) -> Example:
        """A sample with every positive edge and the protocol's share of negatives."""
        positives = self.positive_keys(target)
        per_positive = self.dataset.rules.negatives_per_positive
        keys = self.candidate_keys(target)
        negatives = pairs.training_negatives(keys, positives, per_positive, rng)
        is_positive = np.arange(len(positives) + len(negatives)) < len(positives)
        covered = int((keys.searchsorted(positives, "right") - keys.searchsorted(positives)).sum())
        weight = (len(keys) - covered) / len(negatives) if len(negatives) else 1.0
        labels = Labels(self._host_labels(target), self._tensor(is_positive, np.float32), weight)
        return Example(self.past(target, history), self._candidates_of(np.concatenate([positives, negatives])), labels)

    def examples(self, split: Split, history: int, seed: int = 0) -> Sequence[Example]:
        """A split's samples in time order, each built when asked for."""
        if split != "train":
            return LazySequence(self.targets[split].tolist(), lambda target: self.example(target, history))
        return LazySequence(
            self.targets[split].tolist(),
            lambda target: self.training_example(target, history, np.random.default_rng([seed, target])),
        )

    @cached_property
    def candidate_fingerprint(self) -> str:
        digest = hashlib.sha256()
        for target in (*self.targets["validation"], *self.targets["test"]):
            keys = self.candidate_keys(target)
            digest.update(np.array([target, len(keys)], np.int64).tobytes())
            digest.update(keys.data)
        return digest.hexdigest()[:16]

    def _labels_end(self, target: int) -> int:
        """The first window whose labels are not yet known."""
        if self.label_delay == "never":
            return 0
        return int(np.searchsorted(self._clock, self._clock[target] - self.label_delay))

    def _capture_start(self, target: int) -> int:
        return int(self._capture_starts[np.searchsorted(self._capture_starts, target, "right") - 1])

    def _build_past(self, target: int, history: int) -> Past:
        first, labels_end = self._capture_start(target), self._labels_end(target)
        snapshots = tuple(
            self._snapshot(position, position < labels_end) if position >= first else self._empty_snapshot
            for position in range(target - history, target)
        )
        known = np.searchsorted(self.dataset.attacks.window, labels_end)
        attacks = KnownAttacks(*(_read_only(column[:known]) for column in self._attacks))
        return Past(self.roster, int(self._clock[target]), snapshots, attacks, self._archive.before(target, labels_end))

    def _snapshot(self, position: int, labelled: bool) -> Snapshot:
        labelled = labelled and len(self.attacks(position)) > 0
        return self._cached(("snapshot", position, labelled), lambda: self._scaled(self._window(position, labelled)))

    @cached_property
    def _empty_snapshot(self) -> Snapshot:
        return self._scaled(
            with_label_features(Window.empty(self.roster.schema), self.dataset.attacks[:0], self.roster)
        )

    def _window(self, position: int, labelled: bool) -> Window:
        known = self.attacks(position) if labelled else self.dataset.attacks[:0]
        return with_label_features(self.dataset.windows[position], known, self.roster)

    def _scaled(self, window: Window) -> Snapshot:
        schema, active = self.roster.schema, len(window.nodes)
        # The last rows stand for an idle node of each kind.
        kinds = np.append(self.roster.kinds[window.nodes], np.arange(len(schema.kinds)))
        x = _with_one_hot(self.scaler.nodes(window.node_features), kinds, len(schema.kinds))
        attributes = _with_one_hot(self.scaler.edges(window.edge_features), window.relation, len(schema.relations))
        row_of = np.empty(len(self.roster), np.int64)
        row_of[window.nodes] = np.arange(active)
        return Snapshot(
            self.roster,
            nodes=self._tensor(window.nodes, np.int64),
            x=self._tensor(x, np.float32),
            source=self._tensor(row_of[window.source], np.int64),
            destination=self._tensor(row_of[window.destination], np.int64),
            relation=self._tensor(window.relation, np.int64),
            attributes=self._tensor(attributes, np.float32),
        )

    def _fit_scaler(self) -> Scaler:
        end = max(self.dataset.rules.cuts[0], 1)
        positions = np.linspace(0, end - 1, min(end, SCALER_WINDOWS)).round().astype(int).tolist()
        return Scaler.fit(self._window(position, self.label_delay != "never") for position in positions)

    def _choose_candidates(self, target: int) -> Ints:
        first = max(target - RECENT, self._capture_start(target))
        recent = (self.dataset.windows[position] for position in range(first, target))
        if self.dataset.rules.candidates == "recent-and-target":
            return pairs.paper_pairs(self.roster, recent, self.positive_keys(target), target)
        return pairs.recent_pairs(self.roster, recent, self.dataset.attacks.between(0, self._labels_end(target)))

    @cached_property
    def _all_pairs(self) -> Ints:
        return pairs.all_pairs(self.roster)

    @cached_property
    def _all_candidates(self) -> Candidates:
        return self._candidates_of(self._all_pairs)

    def _candidates_of(self, keys: Ints) -> Candidates:
        ends = self.roster.pair_ends(keys)
        return Candidates(*(self._tensor(column, np.int64) for column in (*ends, self.roster.relation_of(*ends))))

    def _host_labels(self, target: int) -> Tensor:
        attacks, attacked = self.attacks(target), np.zeros(len(self.roster), np.float32)
        attacked[attacks.source] = attacked[attacks.destination] = 1
        return self._tensor(attacked[: self.roster.hosts], np.float32)

    def _tensor(self, values: np.ndarray, dtype: type[np.generic]) -> Tensor:
        return torch.from_numpy(np.require(values, dtype, ("C", "W"))).to(self.device)

    def _cached(self, key: Hashable, build: Callable[[], T]) -> T:
        value: T | None = self._cache.get(key)
        if value is None:
            value = build()
            # A large past is cheap to put together again, and would crowd out the snapshots that it shares.
            if _bytes_held(value) <= (LARGEST_KEPT_PAST if isinstance(value, Past) else self._cache.maxsize):
                self._cache[key] = value
        return value


def _with_one_hot(features: np.ndarray, classes: np.ndarray, count: int) -> np.ndarray:
    """A row for each of `classes`. Those past the end of `features` hold zeros there."""
    rows, width = features.shape
    table = np.zeros((len(classes), width + count), np.float32)
    table[:rows, :width] = features
    table[np.arange(len(classes)), classes.astype(np.int64) + width] = 1
    return table


def _read_only(view: Ints) -> Ints:
    view.flags.writeable = False
    return view


def _bytes_held(value: Any) -> int:
    """An estimate, which allows for the features and indexes that models derive and keep beside a snapshot."""
    if isinstance(value, Past):
        return sum(map(_bytes_held, value.snapshots))
    if isinstance(value, Snapshot):
        return 5 * value.x.nbytes + value.attributes.nbytes + 10 * value.source.nbytes + 8 * len(value.roster) + 4096
    return int(value.nbytes) + 256
