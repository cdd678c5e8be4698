"""Chance, as a model."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

from benchmark.datasets.schema import Schema
from benchmark.models.model import Model, ModelSettings
from benchmark.models.past import Candidates, Past, Scores


class RandomScores(Model):
    """Seeded noise: what any forecast must beat."""

    floor = True

    def __init__(self, schema: Schema, settings: ModelSettings) -> None:
        super().__init__(schema, settings)
        self.seed = torch.randint(1 << 62, (1,))

    def score(self, past: Past, candidates: Candidates) -> Scores:
        source, destination = candidates.source.cpu().numpy(), candidates.destination.cpu().numpy()
        hosts = -1 - np.arange(past.roster.hosts)
        return Scores(self._noise(hosts, past.clock), self._noise(source << 32 | destination, past.clock))

    def _noise(self, items: np.ndarray, clock: int) -> Tensor:
        """A hash (SplitMix64's finaliser), so that an item's score does not depend on which others are asked for."""
        bits = items.view(np.uint64) + np.random.SeedSequence([int(self.seed), abs(clock)]).generate_state(1, np.uint64)
        for shift, multiplier in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
            bits = (bits ^ bits >> np.uint64(shift)) * np.uint64(multiplier)
        return torch.from_numpy((bits >> np.uint64(40)).astype(np.float32) / (1 << 23) - 1)

    def weights(self) -> dict[str, Tensor]:
        return {"seed": self.seed}

    def load_weights(self, weights: Mapping[str, Tensor]) -> None:
        self.seed = weights["seed"]
