"""A small simulation in LANL's format, for trying the suite without a download."""

import hashlib
from pathlib import Path
from typing import Any, ClassVar

from filelock import FileLock
from pydantic import Field

from benchmark.datasets import simulation
from benchmark.datasets.lanl import Lanl
from benchmark.datasets.rules import Rules
from benchmark.datasets.simulation.simulate import is_whole, simulate
from benchmark.datasets.source import Source, Timeline

# Short, frequent waves give the test split enough episodes for a verdict while an epoch stays short.
SCENARIO = {"hosts": 40, "windows": 320, "events": 40_000, "campaigns": 3, "wave_windows": 3, "quiet_windows": 6.3}


class Demo(Lanl):
    """A small simulated network, written as LANL logs. Needs no download."""

    class Settings(Lanl.Settings):
        seed: int = Field(0, ge=0, description="Another seed gives another network and other campaigns.")

    download: ClassVar[Any] = None
    how_to_get = ""

    @classmethod
    def default_data(cls, name: str, settings: Source.Settings, workspace: Path) -> Path:
        assert isinstance(settings, cls.Settings)
        code = [Path(__file__), *sorted(Path(simulation.__file__).parent.glob("*.py"))]
        version = hashlib.sha256(b"".join(path.read_bytes() for path in code)).hexdigest()[:8]
        folder = workspace / "simulated" / f"demo-{version}-seed-{settings.seed}"
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.with_suffix(".lock")):
            if not is_whole(folder):
                simulate("lanl", folder, SCENARIO | {"seed": settings.seed})
        return folder

    def rules(self, timeline: Timeline) -> Rules:
        return Source.rules(self, timeline)
