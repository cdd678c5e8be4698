"""Each neural model as a researcher writes it: equation by equation, in torch and PyG, over all nodes.

These are the oracle of the tests and the baseline of tools/bench_training.py. They use none of the package's layers,
share no rows and fold no algebra. Structure that depends on one window alone is computed once and kept.
"""

from tests.reference.ac_ode import ACODE
from tests.reference.baselines import GATGRU, GCNGRU, SAGEGRU, TGAT, DySAT, EvolveGCN, GraphODE

REFERENCES = {
    "ac-ode": ACODE,
    "gcn-gru": GCNGRU,
    "sage-gru": SAGEGRU,
    "gat-gru": GATGRU,
    "evolvegcn": EvolveGCN,
    "dysat": DySAT,
    "tgat": TGAT,
    "graph-ode": GraphODE,
}
