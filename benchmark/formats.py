"""Versions of what runs store. Raise one only together with a tested migration from the versions before it."""

from benchmark.datasets.errors import UserError

RUN_FORMAT = 1
"""The tags, parameters and metric names of a run in MLflow."""
SCORES_FORMAT = 1
MODEL_FORMAT = 1
CHECKPOINT_FORMAT = 1
REPORT_FORMAT = 1
"""The list of files in a report's folder."""
STUDY_FORMAT = 1


def require_readable(what: str, found: int, newest: int) -> None:
    if found > newest:
        raise UserError(f"The stored {what} have format {found}, and this version reads up to {newest}. Upgrade it.")
