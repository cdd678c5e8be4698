"""Forecast network attacks on dynamic graphs, and compare the models that do."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from benchmark.api import (
        candidate_links,
        load_dataset,
        load_plugin,
        load_results,
        predict,
        run,
        score_predictions,
        targets,
    )

__version__ = "0.1.0"
__all__ = [
    "candidate_links",
    "load_dataset",
    "load_plugin",
    "load_results",
    "predict",
    "run",
    "score_predictions",
    "targets",
]


def __getattr__(name: str) -> Any:
    """The API loads on first use, so that the command line starts without torch."""
    if name not in __all__:
        raise AttributeError(f"module 'benchmark' has no attribute {name!r}")
    return getattr(import_module("benchmark.api"), name)


def __dir__() -> list[str]:
    return __all__
