"""Show the report's figures in MLflow's UI, in one run named `report` for each experiment."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

from benchmark.formats import RUN_FORMAT
from benchmark.store import Store

FOLDER = "figures"
NOTE = "The figures of the latest `benchmark report` are under Artifacts."


def attach_figures(store: Store, out: Path, by_experiment: Mapping[str, Sequence[str]]) -> None:
    client = store.client
    for experiment, figures in by_experiment.items():
        run = next(store.runs(experiment, role="report"), None)
        if run is None:
            tags = {
                "run_format": str(RUN_FORMAT),
                "role": "report",
                "purpose": "benchmark",
                "mlflow.note.content": NOTE,
            }
            run = client.create_run(experiment, tags=tags, run_name="report")
        elif client.list_artifacts(run.info.run_id, FOLDER):
            get_artifact_repository(run.info.artifact_uri, tracking_uri=store.uri).delete_artifacts(FOLDER)
        client.set_terminated(run.info.run_id, "FINISHED")
        for figure in figures:
            client.log_artifact(run.info.run_id, str(out / figure), FOLDER)
