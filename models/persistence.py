"""The rule that what was attacked lately will be attacked again."""

import numpy as np
import torch
from torch import Tensor

from benchmark.datasets.schema import Ints
from benchmark.models.model import Model
from benchmark.models.past import Candidates, Past, Scores

NEVER_ATTACKED = 1e-12


class Persistence(Model):
    """The sum of 1/age over the earlier windows in which a host or pair was attacked. No graph, no training."""

    floor = True

    def score(self, past: Past, candidates: Candidates) -> Scores:
        attacks, roster = past.attacks, past.roster
        age = past.clock - attacks.clock
        ends = np.concatenate([attacks.source, attacks.destination])
        wanted = roster.pair_keys(candidates.source.cpu().numpy(), candidates.destination.cpu().numpy())
        return Scores(
            _log_sum_of_inverse_ages(ends, np.tile(age, 2), np.arange(roster.hosts)),
            _log_sum_of_inverse_ages(roster.pair_keys(attacks.source, attacks.destination), age, wanted),
        )


def _log_sum_of_inverse_ages(items: Ints, age: Ints, wanted: Ints) -> Tensor:
    sums = np.full(len(wanted), NEVER_ATTACKED)
    if len(items):
        attacked, index = np.unique(items, return_inverse=True)
        # An item counts once in a window, however many attack edges it has there.
        index, age = np.divmod(np.unique(index * (age.max() + 1) + age), age.max() + 1)
        found = np.searchsorted(attacked, wanted).clip(max=len(attacked) - 1)
        sums += np.where(attacked[found] == wanted, np.bincount(index, 1 / age)[found], 0)
    return torch.from_numpy(np.log(sums).astype(np.float32))
