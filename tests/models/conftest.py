import pytest

from benchmark.models import neural
from benchmark.models.blocks import cpu, dense, edges


@pytest.fixture(params=["torch", "kernels"])
def form(request, monkeypatch):
    """`torch` is the form that a GPU runs. `kernels` gives small inputs the form of large ones on a CPU."""
    if request.param == "torch":
        monkeypatch.setattr(cpu, "takes", lambda *inputs: False)
    else:
        monkeypatch.setattr(dense, "LEAST_PRODUCTS", 0)
        monkeypatch.setattr(dense, "LEAST_FOR_SIGMOID", 0)
        monkeypatch.setattr(edges, "LEAST_EDGES", 0)
        monkeypatch.setattr(neural, "EDGES_AT_ONCE", 0)
        monkeypatch.setattr(neural, "CANDIDATES_WORTH_SHARING", 0)
    return request.param
