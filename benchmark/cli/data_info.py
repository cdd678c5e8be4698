"""What `benchmark data info` says about a data set."""

import math
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from benchmark.cli.output import print_table
from benchmark.datasets.dataset import Dataset
from benchmark.datasets.schema import Ints
from benchmark.datasets.times import show_time
from benchmark.splits import EPISODES_FOR_A_VERDICT, SPLITS, describe_split, split_targets

TIMELINE_ROWS = 20
BAR_WIDTH = 16
ORIGINS = {
    "whole": "the whole release",
    "partial": "a part of the release",
    "simulated": "simulated data",
    "own": "your own log",
}


def describe(dataset: Dataset) -> dict[str, Any]:
    reading, rules, schema = dataset.reading, dataset.rules, dataset.schema
    splits = {split: describe_split(dataset, targets) for split, targets in split_targets(dataset).items()}
    return {
        "dataset": dataset.name,
        "protocol": rules.protocol,
        "origin": dataset.origin,
        "fingerprint": dataset.fingerprint,
        "labelled": reading.labelled,
        "events": reading.events,
        "attack_events": reading.attack_events,
        "hosts": dataset.roster.hosts,
        "windows": len(dataset),
        "attack_windows": len(np.unique(dataset.attacks.window)),
        "window_seconds": schema.window_seconds,
        "nodes": {node_type: len(ids) for node_type, ids in dataset.roster.ids.items()},
        "kinds": {
            name: [kind.name for kind in schema.kinds if kind.node_type == name] for name in schema.node_types[1:]
        },
        "relations": [relation.name for relation in schema.relations],
        "candidates": rules.candidates,
        "splits": splits,
        "skipped": dict(reading.skipped),
        "unmatched_labels": reading.unmatched_labels,
        "timeline": list(_timeline(dataset)),
        "notes": list(rules.notes),
        "warnings": list(_warnings(dataset, splits)),
    }


def print_description(info: dict[str, Any]) -> None:
    facts = [
        ("events", f"{info['events']:,}"),
        ("attack events", f"{info['attack_events']:,}" if info["labelled"] else "no labels"),
        ("hosts", f"{info['hosts']:,}"),
        *(
            (f"{name} nodes", f"{info['nodes'][name]:,}, of {len(kinds)} kinds")
            for name, kinds in info["kinds"].items()
        ),
        ("windows", f"{info['windows']:,} of {info['window_seconds']:,} s, {info['attack_windows']:,} with an attack"),
        ("edge types", ", ".join(info["relations"])),
        ("candidates", info["candidates"]),
        ("rows skipped", ", ".join(f"{rows:,} {reason}" for reason, rows in info["skipped"].items()) or 0),
        ("unmatched labels", f"{info['unmatched_labels']:,}"),
    ]
    print_table([info["dataset"], f"{ORIGINS[info['origin']]}, {info['protocol']} protocol"], facts)
    print()
    columns = [name.replace("_", " ") for name in info["splits"]["train"]]
    rows = ([split, *(f"{count:,}" for count in counts.values())] for split, counts in info["splits"].items())
    print_table(["split", *columns], rows)
    print()
    timeline = info["timeline"]
    print_table(
        ["from", "split", "events", "attack events"],
        zip(
            [show_time(row["start"]) for row in timeline],
            [row["split"] or "unused" for row in timeline],
            _bars([row["events"] for row in timeline]),
            _bars([row["attack_events"] for row in timeline]),
            strict=True,
        ),
    )
    for heading in ("note", "warning"):
        for text in info[f"{heading}s"]:
            print(f"{heading.capitalize()}: {''.join(filter(str.isprintable, text))}")


def _bars(counts: list[int]) -> list[str]:
    most = max(1, *counts)
    return [f"{count:>{len(f'{most:,}')},} {'#' * math.ceil(count / most * BAR_WIDTH)}" for count in counts]


def _timeline(dataset: Dataset) -> Iterator[dict[str, Any]]:
    """Stretches of about equal length, none of which crosses a cut."""
    bounds = (0, *dataset.rules.cuts, len(dataset))
    own = np.array([relation.forecast and not relation.repeats for relation in dataset.schema.relations])
    for split, (first, end) in zip((*SPLITS, None), pairwise(bounds), strict=True):
        stretches = min(end - first, math.ceil(TIMELINE_ROWS * (end - first) / len(dataset)))
        edges: Ints = np.linspace(first, end, stretches + 1).round().astype(np.int64)
        for start, stop in pairwise(edges.tolist()):
            windows = (dataset.windows[position] for position in range(start, stop))
            attacks = dataset.attacks.between(start, stop)
            yield {
                "start": int(dataset.clock[start]) * dataset.schema.window_seconds,
                "windows": stop - start,
                "split": split,
                "events": sum(int(each.edge_features[own[each.relation], 0].sum(dtype=float)) for each in windows),
                "attack_events": int(attacks.count[own[attacks.relation]].sum()),
            }


def _warnings(dataset: Dataset, splits: dict[Any, dict[str, int]]) -> Iterator[str]:
    reading = dataset.reading
    if reading.unmatched_labels:
        yield f"{reading.unmatched_labels:,} labels match no event. They may be of hosts or times outside this log."
    if empty := [split for split, counts in splits.items() if not counts["samples"]]:
        yield (
            f"The log is too short to train on: it gives no {' or '.join(empty)} sample. "
            "Use a longer log, or a shorter dataset.window."
        )
    if not reading.labelled:
        yield "The log has no labels. `benchmark predict` can score it, but nothing can be trained or tested on it."
        return
    consequences = {"train": "a model has little to learn from", "validation": "the choice of epoch is mostly chance"}
    for split, counts in splits.items():
        if counts["samples"] and counts["episodes"] < EPISODES_FOR_A_VERDICT:
            yield (
                f"Too few attacks in {split} (attack windows: {counts['attack_windows']}, separate episodes: "
                f"{counts['episodes']} of the {EPISODES_FOR_A_VERDICT} needed): "
                f"{consequences.get(split, 'its scores cannot support a conclusion')}."
            )
