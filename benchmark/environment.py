"""Keep libraries quiet, offline and inside the workspace. This must run before they are imported."""

import os
from pathlib import Path

WORKSPACE_VARIABLE = "BENCHMARK_WORKSPACE"
DEFAULT_WORKSPACE = Path("workspace")


def default_workspace() -> Path:
    return Path(os.environ.get(WORKSPACE_VARIABLE) or DEFAULT_WORKSPACE)


def confine_libraries(workspace: Path) -> None:
    cache = workspace.absolute() / "cache"
    os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
    os.environ.setdefault("MLFLOW_LOGGING_LEVEL", "WARNING")
    os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")
    os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")
    os.environ.setdefault("NUMBA_CACHE_DIR", str(cache / "numba"))
    os.environ.setdefault("MPLCONFIGDIR", str(cache / "matplotlib"))
    os.environ.setdefault("TORCHINDUCTOR_CACHE_DIR", str(cache / "torch"))
