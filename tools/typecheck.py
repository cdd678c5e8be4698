"""Run strict mypy on the source, joined into one package as it is installed, so that it sees across folders."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


def join_tree(folder: Path) -> None:
    only_source = shutil.ignore_patterns("__pycache__")
    shutil.copytree(ROOT / "benchmark", folder / "benchmark", ignore=only_source)
    for name in ("datasets", "models", "studies"):
        shutil.copytree(ROOT / name, folder / "benchmark" / name, ignore=only_source)


def check(folder: Path) -> int:
    options = ["--config-file", str(ROOT / "pyproject.toml"), "--cache-dir", str(ROOT / ".mypy_cache")]
    return subprocess.call([sys.executable, "-m", "mypy", *options, "-p", "benchmark"], cwd=folder)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as joined:
        join_tree(Path(joined))
        sys.exit(check(Path(joined)))
