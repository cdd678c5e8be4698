import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from benchmark import plugins
from benchmark.store import Store
from tests.studies.support import Lab, write_log


@pytest.fixture(scope="session")
def empty_database(tmp_path_factory):
    """Making MLflow's database takes seconds, and copying it none."""
    return Store(tmp_path_factory.mktemp("empty")).workspace / "mlflow.db"


@pytest.fixture
def lab(tmp_path, empty_database, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    write_log(tmp_path / "log.csv")
    shutil.copy(Path(__file__).with_name("tiny.py"), tmp_path)
    (tmp_path / "tiny_helper.py").write_text("def squash(x):\n    return x.tanh()\n")
    (tmp_path / "workspace").mkdir()
    shutil.copy(empty_database, tmp_path / "workspace")
    yield Lab(tmp_path)
    sys.modules.pop("tiny_helper", None)
    for path in plugins.plugin_files():
        plugins._forget(path)


@pytest.fixture
def start(tmp_path):
    """Starts Python with these arguments, and ends it and its children after the test."""
    started = []

    def start(*arguments, **options):
        with (tmp_path / f"output-{len(started)}.txt").open("w") as output:
            command = [sys.executable, *map(str, arguments)]
            started.append(subprocess.Popen(command, cwd=tmp_path, stdout=output, stderr=output, **options))
        return started[-1]

    yield start
    for process in started:
        if process.poll() is None:
            for each in [*psutil.Process(process.pid).children(recursive=True), process]:
                with suppress(psutil.NoSuchProcess):
                    each.kill()
            process.wait()
