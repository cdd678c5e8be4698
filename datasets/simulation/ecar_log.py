"""Simulated traffic as OpTC's tree of gzipped eCAR shards, with a label file."""

import zipfile
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

import numpy as np
import polars as pl
from pydantic import Field

from benchmark.datasets.simulation.traffic import Role, Scenario, Traffic
from benchmark.datasets.simulation.writing import IS_ATTACK, LOCAL_TIME, append, as_text, details_generator

WINDOW_SECONDS = 900
START = int(datetime(2019, 9, 23, 9, tzinfo=UTC).timestamp())
FOLDERS = {"23Sep19-red": 0, "23Sep-night": 7, "24Sep19": 23, "25Sept": 39}
"""With the hour of the simulation at which each begins."""
BUNDLE = 25
ACTIONS = {
    "FLOW": "START MESSAGE OPEN",
    "FILE": "READ WRITE CREATE MODIFY DELETE RENAME",
    "PROCESS": "CREATE OPEN TERMINATE",
    "THREAD": "CREATE TERMINATE REMOTE_CREATE",
    "MODULE": "LOAD",
    "REGISTRY": "ADD EDIT REMOVE",
    "TASK": "CREATE START MODIFY DELETE",
    "SHELL": "COMMAND",
    "SERVICE": "CREATE",
    "HOST": "START",
    "USER_SESSION": "LOGIN LOGOUT GRANT REMOTE INTERACTIVE",
}
BEHAVIOURS = pl.DataFrame(
    [(name, action) for name, actions in ACTIONS.items() for action in actions.split()],
    ["object", "action"],
    orient="row",
)
FLOW_START = 0
STEPS = 8
"""eCAR events for each event of the traffic: a routine whose steps alternate between the two hosts."""
ROUTINES = 20
ROUTINES_OF_ROLE = {Role.PROBE: (8, 10), Role.ATTACK: (10, 13)}
"""Everyday work runs these routines too."""
LATEST_MS = 165_000
"""How far out of order a line can be."""
LABEL_FILES = {
    "hamelin": ("labels.csv", ("hostname", "id", "objectID", "actorID", "timestamp", "object", "action")),
    "nikulshin": ("malicious.zip", ("line",)),
    "lmdeval": ("optc_redteam.csv", ("id", "description", "label")),
}


class EcarScenario(Scenario):
    hosts: int = Field(99, ge=6, le=1000)
    windows: int = Field(192, ge=1, le=50_000)
    events: int = Field(200_000, ge=STEPS)
    quiet_windows: float = Field(7, ge=6)
    labels: Literal["hamelin", "nikulshin", "lmdeval"] = "hamelin"
    """The public label file to imitate."""


def write(scenario: EcarScenario, folder: Path) -> None:
    random = details_generator(scenario)
    routines = random.permutation(np.resize(np.arange(1, len(BEHAVIOURS)), ROUTINES * STEPS)).reshape(ROUTINES, STEPS)
    actors = _uuids(random, 64 * scenario.hosts)
    in_routines = scenario.model_copy(update={"events": scenario.events // STEPS})
    attacks = []
    for events in Traffic(in_routines, START + np.arange(scenario.windows) * WINDOW_SECONDS, WINDOW_SECONDS, 0.6):
        for batch in events.iter_slices(10_000):
            steps = _steps(batch, routines, random)
            actor = steps["host"].to_numpy() * 64 + random.integers(64, size=len(steps))
            steps = steps.with_columns(
                id=_uuids(random, len(steps)),
                objectID=_uuids(random, len(steps)),
                actorID=actors[actor],
                pid=400 + actor % 64 * 52,
                hostname=pl.format("SysClient{}.systemia.com", (pl.col("host") + 1).cast(pl.String).str.zfill(4)),
                timestamp=LOCAL_TIME.dt.strftime("%Y-%m-%dT%H:%M:%S%.3f").str.replace(r"\.?0*$", "") + "-04:00",
            ).with_columns(line=_line())
            _append_to_shards(steps, folder)
            listed = steps.filter(IS_ATTACK).with_columns(description=pl.lit("Simulated"), label=pl.lit("Other"))
            attacks.append(as_text(listed.select(LABEL_FILES[scenario.labels][1])))
    _write_labels(b"".join(attacks), scenario.labels, folder)


def _steps(events: pl.DataFrame, routines: np.ndarray, random: np.random.Generator) -> pl.DataFrame:
    size, role = len(events), events["role"].to_numpy()
    source, destination, ms = (events[name].to_numpy() for name in ("source", "destination", "ms"))
    routine = (source + random.geometric(0.25, size)) % ROUTINES
    for special, (first, end) in ROUTINES_OF_ROLE.items():
        routine = np.where(role == special, random.integers(first, end, size), routine)
    behaviour = routines[routine]
    behaviour[source != destination, :2] = FLOW_START
    at_source = np.arange(STEPS) % 2 == 0
    # A routine ends in the window where it began, so that the log has exactly the windows asked for.
    window_ms = WINDOW_SECONDS * 1000
    began = np.minimum(ms, (ms // window_ms + 1) * window_ms - STEPS * 40 - 1)
    steps = events[np.repeat(np.arange(size), STEPS)].with_columns(
        *BEHAVIOURS[behaviour.ravel()],
        ms=(began[:, None] + random.integers(1, 41, (size, STEPS)).cumsum(axis=1)).ravel(),
        host=np.where(at_source, source[:, None], destination[:, None]).ravel(),
        outbound=np.tile(at_source, size),
        source_port=np.repeat(random.integers(49152, 65536, size), STEPS),
    )
    late = random.integers(LATEST_MS, size=len(steps)) * (random.random(len(steps)) < 0.05)
    return steps[np.argsort(steps["ms"].to_numpy() + late, kind="stable")]


def _uuids(random: np.random.Generator, count: int) -> pl.Series:
    letters = np.frombuffer(b"0123456789abcdef", np.uint8)[random.integers(16, size=(count, 36), dtype=np.uint8)]
    letters[:, [8, 13, 18, 23]] = ord("-")
    return pl.Series(letters.view("S36").ravel()).cast(pl.String)


def _address(end: str) -> pl.Expr:
    """Host 0 is client 1, and client n has the address n + 1 above 142.20.56.0."""
    return pl.format("142.20.{}.{}", 56 + (pl.col(end) + 2) // 256, (pl.col(end) + 2) % 256)


def _line() -> pl.Expr:
    direction = pl.when("outbound").then(pl.lit("outbound")).otherwise(pl.lit("inbound"))
    flow = pl.format(
        '"dest_ip":"{}","dest_port":"{}","direction":"{}","l4protocol":"6","src_ip":"{}","src_port":"{}"',
        *(_address("destination"), "port", direction, _address("source"), "source_port"),
    )
    other = pl.format(
        r'"file_path":"\\Device\\HarddiskVolume1\\Users\\user{}\\AppData\\Local\\Temp\\simulated\\{}.tmp",'
        r'"info_class":"FileBasicInformation","size":"{}"',
        *("host", "source_port", "port"),
    )
    fields = pl.format(
        r'"action":"{}","actorID":"{}","hostname":"{}","id":"{}","object":"{}","objectID":"{}","pid":{},"ppid":4,'
        r'"principal":"SYSTEMIACOM\\user{}"',
        *("action", "actorID", "hostname", "id", "object", "objectID", "pid", "host"),
    )
    return pl.concat_str(
        pl.lit("{"),
        fields,
        pl.lit(r',"properties":{"acuity_level":"1",'),
        pl.when(pl.col("object") == "FLOW").then(flow).otherwise(other),
        pl.lit(r',"image_path":"\\Device\\HarddiskVolume1\\Windows\\system32\\svchost.exe"},"tid":-1,"timestamp":"'),
        "timestamp",
        pl.lit('"}'),
    )


def _append_to_shards(steps: pl.DataFrame, folder: Path) -> None:
    hours = (steps["ms"].to_numpy() // 1000 - START) // 3600
    begins = np.array(list(FOLDERS.values()))
    part = np.searchsorted(begins, hours, side="right") - 1
    lines = steps.select("line", part=part, bundle=pl.col("host") // BUNDLE, early=hours - begins[part] < 4)
    for (position, bundle, early), shard in lines.partition_by("part", "bundle", "early", as_dict=True).items():
        hosts = f"AIA-{bundle * BUNDLE + 1}-{(bundle + 1) * BUNDLE}"
        name = f"{hosts}.ecar-{'2019-12-08T11-05-10.046' if early else 'last'}.json.gz"
        append(folder / "ecar" / "evaluation" / list(FOLDERS)[position] / hosts / name, as_text(shard.select("line")))


def _write_labels(rows: bytes, style: str, folder: Path) -> None:
    name, columns = LABEL_FILES[style]
    if name.endswith(".zip"):
        with zipfile.ZipFile(folder / name, "w") as archive:
            archive.writestr(zipfile.ZipInfo("malicious.json"), rows, zipfile.ZIP_DEFLATED)
    else:
        append(folder / name, rows, header=",".join(columns) + "\n")
