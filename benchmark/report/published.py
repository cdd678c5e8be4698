"""The figures that the AC-ODE paper gives in its text, to stand beside ours under the `paper` protocol."""

from collections.abc import Mapping

from benchmark.report.runs import Contender

Figures = Mapping[str, Mapping[str, float]]
"""By model or variant, then by metric."""

RESULTS: dict[str, Figures] = {
    "lanl": {
        "ac-ode": {
            "node_ap": 0.288,
            "node_auc": 0.899,
            "node_hits_at_10": 0.643,
            "edge_ap": 0.039,
            "edge_hits_at_10": 0.571,
        }
    },
    "optc": {
        "ac-ode": {"edge_ap": 0.974, "edge_auc": 0.998, "edge_hits_at_10": 0.932},
        "gat-gru": {"edge_ap": 0.0022, "edge_auc": 0.489},
    },
    "cicids2017-portscan": {
        "ac-ode": {"node_ap": 0.784, "node_hits_at_10": 0.768, "edge_ap": 0.438, "edge_hits_at_10": 0.720},
        "tgat": {"node_ap": 0.506},
    },
    "cicids2017-wednesday": {
        "ac-ode": {
            "node_ap": 0.883,
            "node_hits_at_10": 0.896,
            "edge_ap": 0.789,
            "edge_auc": 0.998,
            "edge_hits_at_10": 0.847,
        },
        "gat-gru": {"edge_ap": 0.069, "edge_hits_at_10": 0.847},
    },
}
STUDIES: dict[tuple[str, str], Figures] = {
    ("ablation", "lanl"): {
        "full": {"node_ap": 0.288, "edge_ap": 0.039},
        "no-attack-context": {"node_ap": 0.121, "edge_ap": 0.024},
        "discrete-gnn": {"node_ap": 0.134, "edge_ap": 0.030},
        "node-only": {"node_ap": 0.188},
        "edge-only": {"edge_ap": 0.032},
    },
    ("ablation", "cicids2017-portscan"): {
        "full": {"node_ap": 0.784, "edge_ap": 0.438},
        "no-attack-context": {"node_ap": 0.555, "edge_ap": 0.324},
        "discrete-gnn": {"node_ap": 0.570, "edge_ap": 0.345},
        "node-only": {"node_ap": 0.585},
        "edge-only": {"edge_ap": 0.307},
    },
    ("ablation", "cicids2017-wednesday"): {
        "full": {"node_ap": 0.883, "edge_ap": 0.789},
        "no-attack-context": {"node_ap": 0.703, "edge_ap": 0.609},
        "discrete-gnn": {"node_ap": 0.659, "edge_ap": 0.376},
        "node-only": {"node_ap": 0.710},
        "edge-only": {"edge_ap": 0.282},
    },
    ("cross-host", "lanl"): {"ac-ode": {"node_ap": 0.149, "edge_ap": 0.037}},
    ("cross-scenario", "cicids2017-portscan"): {"ac-ode": {"node_ap": 0.216, "edge_ap": 0.114}},
    ("efficiency", "lanl"): {
        "ac-ode": {
            "seconds_per_epoch": 45.92,
            "inference_ms": 22.14,
            "train_memory_mb": 2411.4,
            "inference_memory_mb": 259.2,
            "parameters": 101_920,
        },
        "graph-ode": {"seconds_per_epoch": 72.40},
    },
    ("efficiency", "optc"): {
        "ac-ode": {
            "seconds_per_epoch": 15.51,
            "inference_ms": 9.63,
            "train_memory_mb": 812.4,
            "inference_memory_mb": 21.33,
            "parameters": 151_210,
        },
        "graph-ode": {"seconds_per_epoch": 26.19},
    },
    ("efficiency", "cicids2017-wednesday"): {
        "ac-ode": {
            "seconds_per_epoch": 1.78,
            "inference_ms": 8.48,
            "train_memory_mb": 25.7,
            "inference_memory_mb": 11.04,
            "parameters": 101_540,
        },
        "graph-ode": {"seconds_per_epoch": 1.59},
    },
}


def published(ours: Contender, study_kind: str | None = None) -> Figures:
    if ours.parameters["protocol"] != "paper":
        return {}
    dataset = ours.parameters["dataset"]
    return STUDIES.get((study_kind, dataset), {}) if study_kind else RESULTS.get(dataset, {})


def label(name: str, ours: Contender) -> str:
    return f"{name}, published" + (" (not comparable)" if _obstacle(ours) else "")


def caveat(ours: Contender) -> str:
    if obstacle := _obstacle(ours):
        return f"The published figures are not comparable: {obstacle}."
    return "The published figures rest on the same release, but the protocol is inferred from the paper's text."


def _obstacle(ours: Contender) -> str | None:
    if ours.marks or ours.tags["fallback_cuts"] == "true":
        return "they come from the whole release, and ours do not"
    if any(name.startswith("dataset.") for name in ours.parameters):
        return "our data was read with other settings"
    if ours.parameters["label_delay"] != "0" and ours.parameters["dataset"] != "optc":
        return "the paper knows past attacks at once, and ours learn of them late"
    return None
