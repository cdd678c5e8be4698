import pytest

from benchmark.models import neural
from benchmark.models.blocks import cpu


@pytest.fixture(params=["torch", "kernels"])
def form(request, monkeypatch):
    """Small inputs take the form that a GPU runs. `kernels` gives them the form of large inputs on a CPU."""
    if request.param == "kernels":
        monkeypatch.setattr(cpu, "LARGE", 0)
        monkeypatch.setattr(neural, "EDGES_AT_ONCE", 0)
        monkeypatch.setattr(neural, "CANDIDATES_WORTH_SHARING", 0)
    return request.param
