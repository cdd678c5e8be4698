import pytest

from benchmark.models import neural
from benchmark.models.blocks import cpu, dense, edge_layers


@pytest.fixture(params=["torch", "kernels"])
def form(request, monkeypatch):
    """Small inputs take the form that a GPU runs. `kernels` gives them the form of large inputs on a CPU."""
    if request.param == "kernels":
        monkeypatch.setattr(cpu, "LARGE", 1)
        monkeypatch.setattr(edge_layers, "TILE", 100)
        monkeypatch.setattr(dense, "OUTER_ROWS", 48)
        monkeypatch.setattr(dense, "WIDE", 256)
        monkeypatch.setattr(neural, "EDGES_AT_ONCE", 0)
        monkeypatch.setattr(neural, "CANDIDATES_WORTH_SHARING", 0)
    return request.param
