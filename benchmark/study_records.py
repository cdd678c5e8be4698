"""How studies are filed in MLflow, and how to read them back.

Every run, and its parent, has the tag `purpose`. Only `benchmark` runs may be ranked against each other:

- `tuning`: a trial on validation alone. It has no test metrics, and a pruned one has the tag `pruned`.
- `efficiency`: a measurement of cost. It has `EFFICIENCY_METRICS`, and no scores or weights.
- `cross-host`, `cross-scenario`: trained on some data and tested on other. The parameter `transfer` says how, and the
  tag `conditions` differs from that of any ordinary run, and from mask to mask.

A run belongs to any number of studies. For each it has a tag `study.NAME` that holds its factors, so MLflow's UI finds
a study's runs with ``tags.`study.NAME` != ''``. The test runs of a tuned winner also have `tuned`, the study's name.
A study that has ended is a run in the experiment `studies`, whose file `study.json` is a `StudyRecord`.
"""

import json
import tempfile
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from benchmark.formats import RUN_FORMAT, STUDY_FORMAT, require_readable
from benchmark.store import Store

if TYPE_CHECKING:
    from mlflow.entities import Run

Factors = dict[str, int | float | str | bool]

EXPERIMENT = "studies"
FILE_NAME = "study.json"
EFFICIENCY_METRICS = {
    "seconds_per_epoch": "s per epoch",
    "inference_ms": "ms per sample",
    "train_memory_mb": "training MB",
    "inference_memory_mb": "inference MB",
    "parameters": "parameters",
}
"""With their headings. A model without epochs counts its whole fit as one, and has no `parameters`."""


@dataclass(frozen=True)
class Member:
    """One finished run of a study."""

    run_id: str
    dataset: str
    """For `cross-scenario`, the data set tested on."""
    model: str
    seed: int
    factors: Factors
    """The run's cell, which its seeds share. By the kind of study:

    - `sensitivity`: the value of every varied setting, as in `{"history": 3, "steps": 4}`.
    - `tune`: `{"role": "trial", "trial": 0}`, or `{"role": "winner"}` for the runs on test.
    - `ablation`: `{"variant": "full"}` or the name of an ablation.
    - `cross-host`: `{"variant": ..., "mask": 0}`. The variant is the model's name, and the ablation if it is one.
    - `cross-scenario`: `{"variant": ..., "source": "cicids2017-wednesday"}`.
    - `label-delay`: `{"label_delay": 6}` or `"never"`.
    - `efficiency`, `comparison`: nothing. `study paper` files one study for each experiment, and `comparison` is its
      main table.
    """
    metrics: dict[str, float]
    """As in MLflow, without the curves."""


@dataclass(frozen=True)
class Table:
    title: str
    header: list[str]
    rows: list[list[str]]


@dataclass(frozen=True)
class StudyRecord:
    name: str
    """The kind and a digest of what was asked, as in `ablation-1f2e3d4c`. The number of seeds is no part of it."""
    kind: str
    title: str
    """Names the data, says if it is partial or simulated, and names the protocol."""
    members: list[Member]
    tables: list[Table]
    conclusion: list[str]
    """Plain sentences, with the cautions that a reader needs."""
    details: dict[str, Any]
    """For `sensitivity`, `defaults` and `best` (chosen on validation) are each model's factors."""


def is_ranked(run: "Run") -> bool:
    """Whether the run may appear in a leaderboard."""
    return bool(run.data.tags.get("role") == "run" and run.data.tags.get("purpose", "benchmark") == "benchmark")


def member_tag(study: str, factors: Factors) -> dict[str, str]:
    return {f"study.{study}": " ".join(f"{name}={value}" for name, value in factors.items()) or "member"}


def save_study(store: Store, record: StudyRecord) -> None:
    """The record takes the place of an earlier one with its name."""
    client, experiment = store.client, store.experiment(EXPERIMENT)
    tags = {"run_format": str(RUN_FORMAT), "role": "study", "study": record.name, "kind": record.kind}
    tags |= {"workspace": store.workspace_id, "mlflow.note.content": "\n\n".join([record.title, *record.conclusion])}
    with store.lock(record.name), tempfile.TemporaryDirectory(dir=store.scratch) as folder:
        earlier = list(store.runs(experiment, role="study", study=record.name))
        path = Path(folder) / FILE_NAME
        path.write_text(json.dumps({"format": STUDY_FORMAT, **asdict(record)}))
        run_id = client.create_run(experiment, tags=tags, run_name=record.name).info.run_id
        client.log_artifact(run_id, str(path))
        client.set_terminated(run_id, "FINISHED")
        for run in earlier:
            client.delete_run(run.info.run_id)


def read_studies(store: Store) -> list[StudyRecord]:
    """Every study that has ended, newest first."""
    records: dict[str, StudyRecord] = {}
    for run in store.runs(status="FINISHED", role="study"):
        with tempfile.TemporaryDirectory(dir=store.scratch) as folder:
            fields = json.loads(store.download(run.info.run_id, FILE_NAME, Path(folder)).read_text())
        require_readable("studies", fields.pop("format"), STUDY_FORMAT)
        fields["members"] = [Member(**member) for member in fields["members"]]
        fields["tables"] = [Table(**table) for table in fields["tables"]]
        records.setdefault(fields["name"], StudyRecord(**fields))
    return list(records.values())
