"""Express a log in the schema that a model was trained on."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from benchmark.datasets.dataset import Dataset
from benchmark.datasets.errors import UserError
from benchmark.datasets.layout import CONNECTS
from benchmark.datasets.schema import HOST, Ints, Roster, Schema
from benchmark.datasets.window import Attacks, Window
from benchmark.lazy_sequence import LazySequence


def aligned(dataset: Dataset, schema: Schema) -> Dataset:
    """Features, relations and kinds are matched by name. Those that the model never saw are left out, with a note."""
    own = dataset.schema
    if own == schema:
        return dataset
    _require_inputs(own, schema)
    kinds = _positions(own.kinds, schema.kinds)[dataset.roster.kinds]
    relations = _positions(own.relations, schema.relations)
    type_order = _positions(own.node_types, schema.node_types)[dataset.roster.types]
    kept = np.flatnonzero(kinds >= 0)
    kept = kept[np.argsort(type_order[kept], kind="stable")]
    # The spare last place maps an owner of -1 to itself.
    ids = np.full(len(kinds) + 1, -1)
    ids[kept] = np.arange(len(kept))
    names = tuple(dataset.roster.names[node] for node in kept)
    roster = Roster(schema, names, kinds[kept], ids[dataset.roster.owners[kept]])
    node_columns = _positions(schema.node_features, own.node_features)
    edge_columns = _positions(schema.edge_features, own.edge_features)

    def window_at(position: int) -> Window:
        window = dataset.windows[position]
        nodes, ends = (
            ids[window.nodes],
            np.stack([relations[window.relation], ids[window.source], ids[window.destination]]),
        )
        rows, edges = np.argsort(nodes), np.lexsort(ends)
        rows, edges = rows[nodes[rows] >= 0], edges[(ends[:, edges] >= 0).all(0)]
        relation, source, destination = ends[:, edges].astype(np.int32)
        node_features, edge_features = window.node_features[rows][:, node_columns], window.edge_features[edges]
        return Window(
            nodes[rows].astype(np.int32),
            node_features,
            source,
            destination,
            relation.astype(np.uint8),
            edge_features[:, edge_columns],
        )

    old = dataset.attacks
    attacks = Attacks(old.window, ids[old.source], ids[old.destination], relations[old.relation], old.count)
    attacks = attacks[(attacks.destination >= 0) & (attacks.relation >= 0)]
    unseen = [each.name for each in own.kinds if each not in schema.kinds]
    unseen += [each.name for each in own.relations if each not in schema.relations]
    notes = [f"Left out of the graph, as the model never saw them: {', '.join(unseen)}."] if unseen else []
    rules = replace(dataset.rules, notes=(*dataset.rules.notes, *notes))
    windows = LazySequence(range(len(dataset)), window_at)
    return replace(dataset, roster=roster, windows=windows, attacks=attacks, rules=rules)


def _positions(wanted: Sequence[object], among: Sequence[object]) -> Ints:
    return np.array([among.index(each) if each in among else -1 for each in wanted], np.int64)


def _require_inputs(own: Schema, schema: Schema) -> None:
    if own.window_seconds != schema.window_seconds:
        raise UserError(f"The model was trained on windows of {schema.window_seconds} s, not {own.window_seconds} s.")
    missing = [name for name in schema.edge_features if name not in own.edge_features]
    missing = missing or [name for name in schema.node_features if name not in own.node_features]
    missing += [f"{name} nodes" for name in schema.node_types if name not in own.node_types]
    if CONNECTS not in schema.relations and [each for each in own.relations if each.destination == HOST] == [CONNECTS]:
        missing.append("edge types")
    if missing:
        raise UserError(f"The log lacks inputs that the model was trained on: {', '.join(missing)}.")
