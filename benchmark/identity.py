"""The key of a run: a digest of everything that its numbers depend on."""

import ast
import hashlib
import importlib.util
import json
import sys
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path
from typing import Any

from benchmark.datasets.dataset import Dataset
from benchmark.models.neural import NeuralModel
from benchmark.plugins import MODELS
from benchmark.specs import RunSpec

# Readers and the plumbing round a run matter only through the data's fingerprint and the settings.
NOT_FOLLOWED = ("benchmark.specs", "benchmark.plugins", "benchmark.formats", "benchmark.datasets.errors")


@dataclass(frozen=True)
class Identity:
    conditions: str
    """Shared by runs on the same samples with the same knowledge, whatever the model."""
    group: str
    """Shared by runs that differ only in their seed."""
    key: str
    parameters: dict[str, Any]
    """What the key stands for, as logged."""


def identify(spec: RunSpec, dataset: Dataset) -> Identity:
    model = MODELS.load(spec.model)
    is_neural = issubclass(model, NeuralModel)
    rules = {name: value for name, value in asdict(dataset.rules).items() if name != "notes"}
    conditions = {
        "dataset": dataset.name,
        "protocol": dataset.rules.protocol,
        "data_fingerprint": dataset.fingerprint,
        "origin": dataset.origin,
        "label_delay": spec.label_delay if dataset.rules.label_features else "never",
        "protocol_fingerprint": digest([rules, code_fingerprint("benchmark.evaluation")]),
    }
    group = {
        **conditions,
        "model": spec.model,
        **{f"model.{name}": value for name, value in spec.parsed_settings().model_dump(mode="json").items()},
        **({"epochs": spec.epochs, "patience": spec.patience} if is_neural else {}),
        "test": spec.test,
        "code_fingerprint": code_fingerprint(model.__module__, *(["benchmark.training"] if is_neural else [])),
    }
    run = {**group, "seed": spec.seed}
    return Identity(digest(conditions), digest(group), digest(run), run)


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def code_fingerprint(*modules: str) -> str:
    """A digest of these modules and all that they import from this project, their own package or their folder."""
    digests: dict[Path, str] = {}
    for module in modules:
        loaded = sys.modules.get(module)
        start = (
            Path(loaded.__file__)
            if loaded and getattr(loaded, "__file__", None) and loaded.__file__
            else _file_of(module)
        )
        if start is None:
            raise ValueError(f"The code of {module} has no file, so its runs could not be told apart.")
        package = module.partition(".")[0]
        queue = [(module, start)]
        while queue:
            name, path = queue.pop()
            if path not in digests:
                digests[path], imports = _read(name, path, path.stat().st_mtime_ns)
                queue += _own_modules(imports, package, start.parent)
    return digest(sorted(digests.values()))


def _own_modules(imports: tuple[str, ...], package: str, folder: Path) -> Iterator[tuple[str, Path]]:
    for name in imports:
        top = name.partition(".")[0]
        is_beside = package.startswith("benchmark_plugin_") and any(
            (folder / top).with_suffix(s).exists() for s in ("", ".py")
        )
        if (
            (top in ("benchmark", package) or is_beside)
            and not name.startswith(NOT_FOLLOWED)
            and (path := _file_of(name))
        ):
            yield name, path


@cache
def _file_of(module: str) -> Path | None:
    """None for a name that `from package import name` took from inside a module."""
    try:
        spec = importlib.util.find_spec(module)
    except (ImportError, ValueError):
        return None
    return Path(spec.origin) if spec and spec.origin and spec.origin.endswith(".py") else None


@cache
def _read(module: str, path: Path, _modified: int) -> tuple[str, tuple[str, ...]]:
    """The digest of a file's text, and the names that it imports."""
    text = importlib.util.decode_source(path.read_bytes())
    package = module if path.name == "__init__.py" else module.rpartition(".")[0]
    imports = []
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.Import):
            imports += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and (package or not node.level):
            base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            imports += [base, *(f"{base}.{alias.name}" for alias in node.names)]
    return digest(text), tuple(imports)
