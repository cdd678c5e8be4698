"""Gradient-boosted trees: the floor that a graph model has to clear."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from benchmark.datasets.rules import Task
from benchmark.datasets.schema import Floats, Schema
from benchmark.models.forest import MOST_LEAVES, Forest, Part
from benchmark.models.gbdt_features import Features, Rows, rising_columns, sample_rows
from benchmark.models.model import Between, Model, ModelSettings, SearchSpace
from benchmark.models.past import Candidates, Example, Past, Scores

BINS = 64
PATIENCE = 40
TREES_WITHOUT_VALIDATION = 100


class GBDTSettings(ModelSettings):
    trees: int = Field(400, ge=1, le=10_000, description="the most trees for each task; validation stops earlier")
    leaves: int = Field(4, ge=2, le=MOST_LEAVES, description="the most leaves of a tree")
    learning_rate: float = Field(0.03, gt=0, le=1, description="the share of each tree's step that is taken")
    l2: float = Field(1, gt=0, description="the penalty on a leaf's value, in expected attacks")
    feature_share: float = Field(0.1, gt=0, le=1, description="the share of the features that each split may use")
    monotone: bool = Field(True, description="whether more attacks in an item's past may only raise its score")
    rows: int = Field(20_000, ge=1, le=1_000_000, description="negatives for each task, if all windows were quiet")
    rival: bool = Field(True, description="whether bolder trees are grown too, and the better on validation are kept")

    def bolder(self) -> Self:
        """For logs with many attacks: larger trees and steps, more features, and no constraint."""
        larger = {"leaves": min(2 * self.leaves, MOST_LEAVES), "learning_rate": min(self.learning_rate * 10 / 3, 1.0)}
        freer = {"l2": 10 * self.l2, "feature_share": min(3 * self.feature_share, 1.0), "monotone": False}
        return self.model_copy(update=larger | freer)


class GBDT(Model):
    """Histogram gradient boosting on lagged features, neighbour aggregates and long memory."""

    Settings = GBDTSettings
    search_space: ClassVar[SearchSpace] = {
        "leaves": (2, 4, 8, 16),
        "learning_rate": Between(0.01, 0.1, log=True),
        "l2": Between(0.5, 30.0, log=True),
        "feature_share": Between(0.05, 0.5, log=True),
        "monotone": (True, False),
    }
    floor = True

    def __init__(self, schema: Schema, settings: GBDTSettings) -> None:
        super().__init__(schema, settings)
        self._seed = int(torch.randint(1 << 31, ()))
        self._forests = {task: Forest.of(0.0) for task in self.tasks}

    def fit(self, train: Sequence[Example], validation: Sequence[Example]) -> None:
        rng = np.random.default_rng(self._seed)
        learning, stopping = self._rows(train, rng), self._rows(validation, rng)
        for task, rows in learning.items():
            self._forests[task] = self._best_forest(rows, stopping.get(task), rising_columns(task))

    def score(self, past: Past, candidates: Candidates) -> Scores:
        features = Features(past)
        hosts = features.of_hosts(np.arange(past.roster.hosts))
        pairs = features.of_pairs(candidates.source, candidates.destination)
        return Scores(
            torch.from_numpy(self._forests["node"].logits(features.network, hosts)),
            torch.from_numpy(self._forests["edge"].logits(features.network, pairs)),
        )

    def weights(self) -> dict[str, Tensor]:
        return {
            f"{task}.{name}": torch.tensor(array)
            for task, forest in self._forests.items()
            for name, array in forest._asdict().items()
        }

    def load_weights(self, weights: Mapping[str, Tensor]) -> None:
        for task in self.tasks:
            self._forests[task] = Forest(*(weights[f"{task}.{name}"].numpy() for name in Forest._fields))

    def _best_forest(self, train: Rows, validation: Rows | None, rising: Sequence[int]) -> Forest:
        cautious = grow(train, validation, self.settings, self._seed, rising)
        if not (self.settings.rival and validation and _has_both_classes(validation)):
            return cautious
        bold = grow(train, validation, self.settings.bolder(), self._seed)
        rows = np.empty(0, np.float32), [Part(validation.features.T, np.arange(len(validation.labels)))]
        return max(cautious, bold, key=lambda forest: _average_precision(forest.logits(*rows), validation))

    def _rows(self, examples: Sequence[Example], rng: np.random.Generator) -> dict[Task, Rows]:
        windows = [sample_rows(example, self.settings.rows / len(examples), rng) for example in examples]
        return {
            task: Rows(*map(np.concatenate, zip(*(window[task] for window in windows), strict=True)))
            for task in self.tasks
            if windows
        }


def grow(train: Rows, validation: Rows | None, settings: GBDTSettings, seed: int, rising: Sequence[int] = ()) -> Forest:
    """The trees up to the best validation AP. With nothing to tell apart, every item gets the base rate."""
    bounds = [_bin_bounds(column) for column in train.features.T] if _has_both_classes(train) else []
    varying = [index for index, each in enumerate(bounds) if len(each)]
    if not varying:
        return Forest.of(math.log((train.weights[train.labels].sum() + 1) / (train.weights[~train.labels].sum() + 1)))

    def binned(rows: Rows) -> Rows:
        codes = [np.searchsorted(bounds[index], rows.features[:, index]) for index in varying]
        return rows._replace(features=np.array(codes, np.float32).T)

    stopping = binned(validation) if validation and _has_both_classes(validation) else None
    booster = boost(
        binned(train), stopping, settings, seed, [int(settings.monotone and index in rising) for index in varying]
    )
    forest = export(booster, _best_round(booster, stopping) if stopping else booster.n_iter_)
    for split in zip(*np.nonzero(forest.feature >= 0), strict=True):
        feature = forest.feature[split] = varying[forest.feature[split]]
        forest.threshold[split] = bounds[feature][int(forest.threshold[split])]
    return forest


def boost(
    train: Rows, validation: Rows | None, settings: GBDTSettings, seed: int, rises: list[int] | None = None
) -> Any:
    from sklearn.ensemble import HistGradientBoostingClassifier

    booster = HistGradientBoostingClassifier(
        learning_rate=settings.learning_rate,
        max_iter=settings.trees if validation else min(settings.trees, TREES_WITHOUT_VALIDATION),
        max_leaf_nodes=settings.leaves,
        min_samples_leaf=int(np.clip(train.labels.sum() // 10, 1, 20)),
        l2_regularization=settings.l2,
        max_features=settings.feature_share,
        max_bins=BINS,
        monotonic_cst=rises,
        early_stopping=validation is not None,
        n_iter_no_change=PATIENCE,
        random_state=seed,
    )
    held_out = dict(zip(("X_val", "y_val", "sample_weight_val"), validation or (), strict=False))
    return booster.fit(*train, **held_out)


def export(booster: Any, trees: int) -> Forest:
    # scikit-learn has no public way to read these trees. A test holds the result against its own scores.
    return Forest.of(booster._baseline_prediction.item(), [tree.nodes for (tree,) in booster._predictors[:trees]])


def _best_round(booster: Any, validation: Rows) -> int:
    rounds = booster.staged_decision_function(validation.features)
    return 1 + int(np.argmax([_average_precision(logits, validation) for logits in rounds]))


def _average_precision(logits: Floats, rows: Rows) -> float:
    """Weighted. scikit-learn's own takes several times as long as growing a small tree."""
    _, rank = np.unique(-logits, return_inverse=True)
    found = np.bincount(rank, rows.weights * rows.labels)
    return float(found @ (found.cumsum() / np.bincount(rank, rows.weights).cumsum()) / found.sum())


def _has_both_classes(rows: Rows) -> bool:
    return bool(rows.labels.any() and not rows.labels.all())


def _bin_bounds(column: Floats) -> Floats:
    """scikit-learn's own bins follow the weights, which would put all the rare values that matter into one."""
    ordered = np.sort(column)
    above_least = ordered[ordered > ordered[0]]
    upper = np.unique(above_least[np.linspace(0, len(above_least) - 1, min(BINS - 1, len(above_least))).astype(int)])
    lower = ordered[np.searchsorted(ordered, upper) - 1]
    middle: Floats = lower + (upper - lower) / 2
    return np.where(middle < upper, middle, lower)
