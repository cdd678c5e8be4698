"""Write a simulation into a folder, marked as one, without touching anything else that lies there."""

import json
import shutil
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from benchmark.datasets.errors import UserError, unknown
from benchmark.datasets.simulation import auth_log, ecar_log, flow_log, plain_log
from benchmark.datasets.simulation.traffic import Scenario

MARKER = "SIMULATED.json"
FORMAT_VERSION = 1
UNFINISHED = ".unfinished-simulation"

FORMATS: dict[str, tuple[type[Scenario], Callable[[Any, Path], None]]] = {
    "lanl": (auth_log.AuthScenario, auth_log.write),
    "cicids2017": (flow_log.FlowScenario, flow_log.write),
    "optc": (ecar_log.EcarScenario, ecar_log.write),
    "table": (Scenario, plain_log.write),
}


def simulate(name: str, folder: Path, settings: Mapping[str, Any] | None = None) -> list[Path]:
    """Write raw files in the format `name` and return them. The folder must be new, empty or an earlier simulation."""
    if name not in FORMATS:
        raise unknown("format to simulate", name, FORMATS)
    kind, write = FORMATS[name]
    scenario = kind.parse(settings or {})
    earlier = _earlier_simulation(folder)

    staging = folder / UNFINISHED
    shutil.rmtree(staging, ignore_errors=True)
    staging.mkdir(parents=True)
    try:
        write(scenario, staging)
        sizes = _sizes(staging)
        for file in earlier:
            (folder / file).unlink()
        record = {"format_version": FORMAT_VERSION, "format": name, "settings": scenario.model_dump(), "files": sizes}
        (folder / MARKER).write_text(json.dumps(record, indent=2) + "\n")
        for file in sizes:
            (folder / file).parent.mkdir(parents=True, exist_ok=True)
            (staging / file).rename(folder / file)
    finally:
        shutil.rmtree(staging)
    return [folder / file for file in sizes]


def is_whole(folder: Path) -> bool:
    """Whether the folder holds just the files that its simulation wrote."""
    return (folder / MARKER).is_file() and _sizes(folder) == _recorded(folder)


def _sizes(folder: Path) -> dict[str, int]:
    files = (path.relative_to(folder) for path in sorted(folder.rglob("*")) if path.is_file())
    return {
        file.as_posix(): (folder / file).stat().st_size for file in files if file.parts[0] not in (MARKER, UNFINISHED)
    }


def _recorded(folder: Path) -> dict[str, int]:
    try:
        return dict(json.loads((folder / MARKER).read_bytes())["files"])
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        return {}


def _earlier_simulation(folder: Path) -> list[str]:
    if folder.exists() and not folder.is_dir():
        raise UserError(f"{folder} is a file. Name a new or empty folder for the simulation.")
    present, recorded = _sizes(folder), _recorded(folder)
    for file, size in present.items():
        if recorded.get(file) != size:
            raise UserError(f"{folder} holds {file}, which the simulator did not write. Name a new or empty folder.")
    return list(present)
