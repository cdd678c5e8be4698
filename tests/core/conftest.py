import sys

import pytest

from benchmark import plugins


@pytest.fixture(autouse=True)
def forget_plugin_files(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield
    for path in plugins.plugin_files():
        plugins._forget(path)


@pytest.fixture(scope="session")
def workspace(tmp_path_factory):
    """One for all, as making MLflow's database takes seconds."""
    return tmp_path_factory.mktemp("it's a workspace %20")
