"""MLflow, the one store of results: where it is, and how to find runs in it."""

import os
import re
import shutil
import sqlite3
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import closing
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote, urlsplit

from filelock import FileLock

from benchmark.datasets.errors import UserError
from benchmark.environment import confine_libraries
from benchmark.formats import RUN_FORMAT, require_readable

if TYPE_CHECKING:
    from mlflow.entities import Run


class Store:
    """SQLite in the workspace, unless `uri` or MLFLOW_TRACKING_URI names a server or a database."""

    def __init__(self, workspace: Path, uri: str | None = None) -> None:
        confine_libraries(workspace)
        from mlflow import MlflowClient

        self.workspace = workspace.absolute()
        (self.workspace / "locks").mkdir(parents=True, exist_ok=True)
        database = self.workspace / "mlflow.db"
        self.uri = uri or os.environ.get("MLFLOW_TRACKING_URI") or _sqlite_uri(database)
        self.is_server = urlsplit(self.uri).scheme in ("http", "https", "databricks") or self.uri == "databricks"
        self._experiments: dict[str, str] = {}
        try:
            if self.is_server:
                _require_answer(self.uri)
            # Processes that open a new database together crash in its migration.
            with self.lock("database"):
                if self.uri == _sqlite_uri(database) and not database.exists():
                    _create_database(database, self.scratch)
                self.client = MlflowClient(self.uri)
                if self.uri == _sqlite_uri(database):
                    _follow_move(database, self.artifacts)
        except Exception as error:
            message = f"Cannot open MLflow at {self.address}. Check or unset MLFLOW_TRACKING_URI. ({error})"
            raise UserError(message.replace(self.uri, self.address)) from error

    @property
    def address(self) -> str:
        """The URI without a user or password, for showing."""
        return re.sub(r"//[^/]*@", "//", self.uri)

    @property
    def artifacts(self) -> Path:
        """Where runs keep their files, unless a server decides."""
        return self.workspace / "artifacts"

    @property
    def scratch(self) -> Path:
        """For temporary folders, so that nothing is written outside the workspace."""
        folder = self.workspace / "cache" / "scratch"
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    @cached_property
    def workspace_id(self) -> str:
        """Marks the runs whose locks lie in this workspace, on a server that other workspaces use too."""
        path = self.workspace / "locks" / "workspace-id"
        with self.lock("workspace-id"):
            if not path.exists() or not path.read_text():
                path.write_text(uuid.uuid4().hex)
            return path.read_text()

    def lock(self, name: str) -> FileLock:
        """A lock among the commands that share the workspace. The system frees it when its holder dies."""
        return FileLock(self.workspace / "locks" / f"{name}.lock")

    def experiment(self, name: str) -> str:
        """The id of the experiment, which is made, or brought back from the bin, if need be."""
        if name not in self._experiments:
            with self.lock("experiments"):
                found = self.client.get_experiment_by_name(name)
                if found is None:
                    location = None if self.is_server else self.artifacts.as_uri()
                    kind = {"mlflow.experimentKind": "custom_model_development"}
                    self._experiments[name] = self.client.create_experiment(name, location, kind)
                else:
                    if found.lifecycle_stage == "deleted":
                        self.client.restore_experiment(found.experiment_id)
                    self._experiments[name] = found.experiment_id
        return self._experiments[name]

    def runs(self, experiment: str | None = None, status: str | None = None, **tags: str) -> Iterator["Run"]:
        """This suite's runs with these tags, newest first. Match only digests or fixed words, never users' text."""
        ids = [experiment] if experiment else [found.experiment_id for found in self.client.search_experiments()]
        clauses = ["tags.run_format != ''", *(f"tags.`{name}` = '{value}'" for name, value in tags.items())]
        clauses += [f"attributes.status = '{status}'"] if status else []
        token = None
        while ids:
            page = self.client.search_runs(ids, " AND ".join(clauses), order_by=["start_time DESC"], page_token=token)
            for run in page:
                require_readable("runs", int(run.data.tags["run_format"]), RUN_FORMAT)
                yield run
            if not (token := page.token):
                return

    def download(self, run_id: str, name: str, scratch: Path) -> Path:
        """A run's file or folder. It is copied into `scratch` unless it lies in the workspace."""
        local = self.artifacts / run_id / "artifacts" / name
        return local if local.exists() else Path(self.client.download_artifacts(run_id, name, str(scratch)))


def _sqlite_uri(database: Path) -> str:
    return f"sqlite:///{quote(str(database))}"


def _create_database(database: Path, scratch: Path) -> None:
    """Built aside: MLflow can never again open a database whose first migration was interrupted."""
    from mlflow import MlflowClient

    with tempfile.TemporaryDirectory(dir=scratch, ignore_cleanup_errors=True) as folder:
        MlflowClient(_sqlite_uri(Path(folder) / "draft.db"))
        # MLflow keeps the draft open, so a copy is moved.
        Path(shutil.copy(Path(folder) / "draft.db", Path(folder) / "whole.db")).replace(database)


def _follow_move(database: Path, artifacts: Path) -> None:
    """MLflow records absolute paths, so a moved or copied workspace would go on writing to its old place."""
    here = artifacts.as_uri()
    with closing(sqlite3.connect(database, timeout=60)) as connection, connection:
        query = "SELECT DISTINCT artifact_location FROM experiments WHERE artifact_location LIKE 'file:%/artifacts'"
        for (old,) in connection.execute(query).fetchall():
            if old != here:
                places = {"old": old, "here": here}
                connection.execute("UPDATE runs SET artifact_uri = replace(artifact_uri, :old, :here)", places)
                connection.execute(
                    "UPDATE experiments SET artifact_location = :here WHERE artifact_location = :old", places
                )


def _require_answer(uri: str) -> None:
    """MLflow's client would retry a wrong address for minutes."""
    if uri.startswith("http"):
        from mlflow.utils.credentials import get_default_host_creds
        from mlflow.utils.rest_utils import http_request

        http_request(get_default_host_creds(uri), "/health", "GET", max_retries=1, backoff_factor=0.5, timeout=20)
