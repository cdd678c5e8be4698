"""A rule that shows how much the paper's choice of LANL candidates gives away. It is a probe, not a forecaster."""

import torch

from benchmark.models.model import Model
from benchmark.models.past import Candidates, Past, Scores


class CandidateLeak(Model):
    """Flags a pair that was not seen lately and whose source has attacked before."""

    def score(self, past: Past, candidates: Candidates) -> Scores:
        nodes = len(past.roster)
        attackers = torch.zeros(nodes, dtype=torch.bool, device=candidates.source.device)
        attackers[torch.tensor(past.attacks.source)] = True
        seen = torch.cat([s.nodes[s.source] * nodes + s.nodes[s.destination] for s in past.snapshots])
        is_new = ~torch.isin(candidates.source * nodes + candidates.destination, seen)
        return Scores(attackers[: past.roster.hosts].float(), (attackers[candidates.source] & is_new).float())
