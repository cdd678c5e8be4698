"""After Xu et al., Inductive Representation Learning on Temporal Graphs, ICLR 2020."""

from typing import ClassVar

import torch
from pydantic import Field
from torch import Tensor, nn

from benchmark.datasets.schema import Schema
from benchmark.models.blocks.attention import attend_over_edges
from benchmark.models.blocks.dense import MLP, Linear
from benchmark.models.blocks.relations import RELATION_WIDTH, RelationEmbedding
from benchmark.models.history import History
from benchmark.models.model import SearchSpace
from benchmark.models.neural import HeadedSettings, NeuralModel
from benchmark.models.snapshot import edge_inputs, node_inputs


class TGATSettings(HeadedSettings):
    frequencies: int = Field(16, ge=1, le=1024, description="the size of the time encoding")


class TimeEncoding(nn.Module):
    """cos(frequency * age + phase), with the age in windows."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.frequency = nn.Parameter(torch.logspace(0, -2, width))
        self.phase = nn.Parameter(torch.zeros(width))

    def forward(self, age: Tensor) -> Tensor:
        return torch.addr(self.phase, age, self.frequency).cos()


class TGAT(NeuralModel):
    """One attention over a node's neighbours in all history windows, keyed on their state, edge and age."""

    Settings = TGATSettings
    search_space: ClassVar[SearchSpace] = {**NeuralModel.search_space, "heads": (2, 4, 8), "frequencies": (8, 16, 32)}

    def __init__(self, schema: Schema, settings: TGATSettings) -> None:
        super().__init__(schema, settings)
        hidden = settings.hidden
        self._widths = [hidden, len(edge_inputs(schema)), RELATION_WIDTH, settings.frequencies]
        self.project = Linear(len(node_inputs(schema)), hidden, bias=False)
        self.relation = RelationEmbedding(schema)
        self.time = TimeEncoding(settings.frequencies)
        self.query = Linear(hidden + settings.frequencies, hidden, bias=False)
        self.key_and_value = Linear(sum(self._widths), 2 * hidden, bias=False)
        self.merge = MLP(2 * hidden, hidden, hidden)

    def node_states(self, history: History, encoded: Tensor) -> Tensor:
        # Ages count back from the target window: L for the oldest, 1 for the last, and 0 for the query.
        ages = torch.arange(len(encoded), -1, -1, dtype=encoded.dtype, device=encoded.device)
        of_windows, of_query = self.time(ages).split([len(encoded), 1])
        h = self.project(encoded[-1])
        query = self.query([h, of_query.expand(len(h), -1)])

        # Keys and values are linear in [W x_u, e, r, time encoding], and so in the timeline's narrow items.
        on_u, on_e, on_r, on_time = self.key_and_value.weight.split(self._widths, 1)
        on_items = torch.cat([on_u @ self.project.weight, self.relation.fold(on_e, on_r), on_time @ of_windows.T], 1)
        key, value = on_items.chunk(2)
        neighbours = attend_over_edges(*history.timeline, query, key, value, self.settings.heads)
        return self.merge.forward([neighbours, h])
