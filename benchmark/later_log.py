"""Read a log for a forecast, in the way that a model's training log was read."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from benchmark.datasets.dataset import Dataset
from benchmark.datasets.errors import UserError
from benchmark.datasets.layout import CONNECTS
from benchmark.datasets.schema import HOST
from benchmark.plugins import DATASETS
from benchmark.saved_model import SavedModel
from benchmark.specs import DataSpec

if TYPE_CHECKING:
    from benchmark.datasets.source import Data

ABOUT_THE_TRAINING_LOG = ("start", "end", "labels", "key", "hosts", "seed")
"""Data set settings that say nothing of the format, so they are not carried over to another log."""


def open_later_log(saved: SavedModel, data: "Data", given: dict[str, Any], workspace: Path) -> Dataset:
    settings = _carried_over(saved, data, given) | given
    without_labels = {name: value for name, value in settings.items() if name != "benign"}
    if "label" in DATASETS.load(saved.dataset).Settings.model_fields:
        without_labels["label"] = "none"
    if saved.label_delay == "never":
        return _to_its_end(saved.dataset, data, without_labels, workspace)
    try:
        dataset, cause = _to_its_end(saved.dataset, data, settings, workspace), "This log has none."
        if dataset.reading.labelled:
            return dataset
    except UserError as error:
        _to_its_end(saved.dataset, data, without_labels, workspace)
        cause = f"They could not be read: {error}"
    raise UserError(
        f"The model was trained with past attack labels as inputs (label_delay={saved.label_delay}). {cause} "
        "Give the log its labels, or train a model that needs none with --set label_delay=never."
    )


def _carried_over(saved: SavedModel, data: "Data", given: dict[str, Any]) -> dict[str, Any]:
    trained, known = saved.dataset_settings, DATASETS.load(saved.dataset).Settings.model_fields
    settings = {name: value for name, value in trained.items() if name not in ABOUT_THE_TRAINING_LOG}
    # A label file in the log's folder would otherwise be read as more traffic.
    if (
        "labels" in trained
        and isinstance(data, Path)
        and (labels := data / Path(str(trained["labels"])).name).is_file()
    ):
        settings |= {"labels": str(labels)} | ({"key": trained["key"]} if "key" in trained else {})
    if "check_benign" in known and "benign" not in given:
        settings["check_benign"] = False
    between_hosts = {relation for relation in saved.model.schema.relations if relation.destination == HOST}
    if "edge_type" in known and between_hosts == {CONNECTS}:
        settings["edge_type"] = "none"
    return settings


def _to_its_end(name: str, data: "Data", settings: dict[str, Any], workspace: Path) -> Dataset:
    """Always under `strict`: the paper's protocol reads periods and clocks in its own way, and needs the future."""
    source = DATASETS.load(name)
    log = DataSpec(source.part_of or name, data, settings).open(workspace)
    first, last = log.clock[[0, -1]] * log.schema.window_seconds
    start, end = source.scenario
    # A log that ends within the scenario has the past that the run's test windows had.
    if start and end and first < start <= last < end and "start" not in settings:
        return DataSpec(log.name, data, settings | {"start": str(start)}).open(workspace)
    return log
