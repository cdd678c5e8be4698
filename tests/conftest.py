import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

# Tests run side by side on few cores, where idle OpenMP threads only spin.
os.environ.setdefault("OMP_NUM_THREADS", "1")
# One cache for all workspaces and processes, as compiling the kernels takes half a minute.
os.environ.setdefault("NUMBA_CACHE_DIR", str(Path(__file__).resolve().parents[1] / "build" / "numba"))
for name in ("MLFLOW_TRACKING_URI", "BENCHMARK_WORKSPACE"):
    os.environ.pop(name, None)

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared_data():
    """Real samples, which lie beside the repository and are no part of it."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the real samples are absent")
    return folder
