"""Flat node and edge tables as a DGL heterograph."""

from collections.abc import Mapping

import torch
from torch import Tensor

from benchmark.datasets.dgl_setup import dgl
from benchmark.datasets.schema import Roster


def heterograph(
    roster: Roster,
    source: Tensor,
    destination: Tensor,
    relation: Tensor,
    node_data: Mapping[str, Tensor],
    edge_data: Mapping[str, Tensor],
) -> dgl.DGLGraph:
    """A graph with every node of the roster, so that rows line up across windows. `node_data` is by node id."""
    members, ends = {}, {}
    for index, kind in enumerate(roster.schema.relations):
        name = kind.source, kind.name, kind.destination
        rows = members[name] = torch.nonzero(relation == index).squeeze(1)
        ends[name] = (
            source[rows] - roster.ids[kind.source].start,
            destination[rows] - roster.ids[kind.destination].start,
        )
    graph = dgl.heterograph(ends, {node_type: len(ids) for node_type, ids in roster.ids.items()})
    for node_type, ids in roster.ids.items():
        graph.nodes[node_type].data.update({key: values[ids.start : ids.stop] for key, values in node_data.items()})
    for name, rows in members.items():
        graph.edges[name].data.update({key: values[rows] for key, values in edge_data.items()})
    return graph
