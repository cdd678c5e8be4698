"""The user's request, gathered from a config file, `--set` and flags. Later ones win."""

import json
import sys
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any, Literal

import yaml
from pydantic import Field, NonNegativeInt, field_validator

from benchmark.datasets.errors import UserError, unknown
from benchmark.datasets.rules import Protocol
from benchmark.datasets.settings import Settings
from benchmark.plugins import MODELS, BrokenPlugin
from benchmark.specs import DataSpec, RunSpec

STRICT_PATIENCE = 10
DEFAULT_SEEDS = {"strict": 3, "paper": 10}


class RunSettings(Settings):
    """The settings without a prefix."""

    models: tuple[str, ...] = Field(("all",), min_length=1)
    dataset: str | None = None
    protocol: Protocol = "strict"
    seeds: int | None = Field(None, ge=1, le=10_000)
    first_seed: int = Field(0, ge=0, lt=1 << 31)
    epochs: int = Field(100, ge=1)
    patience: int | None = Field(None, ge=1)
    label_delay: NonNegativeInt | Literal["never"] = 0

    @field_validator("models", mode="before")
    @classmethod
    def _split_at_commas(cls, models: Any) -> Any:
        return [name.strip() for name in models.split(",") if name.strip()] if isinstance(models, str) else models


@dataclass(frozen=True)
class Request:
    settings: RunSettings
    source: Any
    """What `data` named: a path, a DataFrame or nothing."""
    sections: Mapping[str, Mapping[str, Any]]
    """Settings by prefix: `dataset`, `model` for every model that has the setting, or one model's name."""

    @property
    def data(self) -> DataSpec:
        if self.settings.dataset is None:
            raise UserError("Name a data set, as in --dataset demo. `benchmark data list` shows them all.")
        spec = DataSpec(self.settings.dataset, self.source, self.sections.get("dataset", {}), self.settings.protocol)
        spec.parsed_settings()
        return spec

    @property
    def seeds(self) -> range:
        first = self.settings.first_seed
        return range(first, first + (self.settings.seeds or DEFAULT_SEEDS[self.settings.protocol]))

    def model_settings(self) -> dict[str, dict[str, Any]]:
        """The chosen models, each with the settings meant for it, all checked."""
        fields = {name: MODELS.load(name).Settings.model_fields for name in self._model_names()}
        shared = self.sections.get("model", {})
        for setting in shared:
            if not any(setting in known for known in fields.values()):
                raise unknown("setting", f"model.{setting}", {f"model.{s}" for known in fields.values() for s in known})
        chosen = {}
        for name in dict.fromkeys([*fields, *(self.sections.keys() - {"dataset", "model"})]):
            values = {setting: value for setting, value in shared.items() if setting in fields.get(name, ())}
            chosen[name] = values | dict(self.sections.get(name, {}))
            MODELS.load(name).Settings.parse(chosen[name], f"{name}.")
        return {name: chosen[name] for name in fields}

    def runs(self) -> list[RunSpec]:
        data, settings = self.data, self.settings
        patience = settings.patience or (STRICT_PATIENCE if settings.protocol == "strict" else None)
        return [
            RunSpec(data, model, values, seed, settings.epochs, patience, settings.label_delay)
            for model, values in self.model_settings().items()
            for seed in self.seeds
        ]

    def _model_names(self) -> Iterator[str]:
        for name in self.settings.models:
            if name != "all":
                yield name
                continue
            for message in MODELS.shadowed():
                print(message, file=sys.stderr)
            for each in MODELS.names():
                try:
                    MODELS.load(each)
                except BrokenPlugin as error:
                    print(f"Left out: {error}", file=sys.stderr)
                else:
                    yield each


def gather(config_file: Path | None = None, assignments: Iterable[str] | None = None, **flags: Any) -> Request:
    """`flags` are settings by name, such as `dataset`, `data` or `seeds`; None stands for a flag not given."""
    values = _read_config(config_file) if config_file else {}
    for assignment in assignments or ():
        key, equals, value = assignment.partition("=")
        if not equals:
            raise UserError(f"--set takes KEY=VALUE, as in --set label_delay=6, and {assignment!r} has no '='.")
        values |= _dotted({key.strip(): value})
    values |= _dotted({name: value for name, value in flags.items() if value is not None})

    source = values.pop("data", None)
    sections: dict[str, dict[str, Any]] = {}
    for key in [key for key in values if "." in key]:
        prefix, _, name = key.partition(".")
        if prefix not in ("dataset", "model", *MODELS.names()):
            choices = [
                *RunSettings.model_fields,
                *(f"{known}.{name}" for known in ("dataset", "model", *MODELS.names())),
            ]
            raise unknown("setting", key, choices)
        sections.setdefault(prefix, {})[name] = values.pop(key)
    for key in values.keys() - RunSettings.model_fields.keys():
        error = unknown("setting", key, [*RunSettings.model_fields, "data"])
        raise UserError(f"{error} Other settings take a prefix: model.{key} or dataset.{key}.")
    if isinstance(source, str | int | Path):
        source = Path(str(source)).expanduser().absolute()
    return Request(RunSettings.parse(values), source, sections)


def _dotted(values: Mapping[Any, Any]) -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in values.items():
        flat |= (
            {f"{key}.{name}": item for name, item in value.items()} if isinstance(value, dict) else {str(key): value}
        )
    if "dataset.name" in flat:
        flat["dataset"] = flat.pop("dataset.name")
    # YAML and TOML read a time as an object, which would not travel or be stored as text does.
    return {key: str(value) if isinstance(value, date | Path) else value for key, value in flat.items()}


def _read_config(path: Path) -> dict[str, Any]:
    parse = {".toml": tomllib.loads, ".json": json.loads}.get(path.suffix.lower(), yaml.safe_load)
    try:
        values = parse(path.read_text("utf-8-sig")) or {}
    except (OSError, ValueError, yaml.YAMLError) as error:
        raise UserError(f"Cannot read the config file {path}: {error}") from None
    if not isinstance(values, dict):
        raise UserError(f"The config file {path} must hold names with values, such as `dataset: demo`.")
    if isinstance(values.get("data"), str):
        values["data"] = path.parent / Path(values["data"]).expanduser()
    return _dotted(values)
