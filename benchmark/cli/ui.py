"""`benchmark ui`."""

import json
import os
import socket
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer

from benchmark.cli import options
from benchmark.datasets.errors import UserError

if TYPE_CHECKING:
    from benchmark.store import Store

LOOPBACK = "127.0.0.1"
VIEW_NAME = "scores"
VIEW = {
    "searchFilter": "tags.purpose = 'benchmark'",
    "selectedColumns": [
        *(f"metrics.`{name}`" for name in ("edge_ap", "edge_hits_at_10", "node_ap", "node_hits_at_10", "seeds")),
        "params.`epochs`",
    ],
}
"""A saved view of an experiment. By itself MLflow opens on its pages for language models, and shows no metric."""


def ui(
    port: Annotated[int, typer.Option(min=1, max=65535, help="The port on 127.0.0.1.")] = 5000,
    workspace: options.Workspace = options.DEFAULT_WORKSPACE,
) -> None:
    """Serve MLflow's UI on this machine alone, to compare runs."""
    from benchmark.store import Store

    store = Store(workspace)
    if store.is_server:
        print(f"Runs go to the server in MLFLOW_TRACKING_URI, which has its own UI: {store.address}")
        return
    try:
        socket.create_server((LOOPBACK, port)).close()
    except OSError as error:
        raise UserError(f"Cannot listen on port {port}: {error.strerror}. Choose another with --port.") from None
    address = f"http://{LOOPBACK}:{port}"
    if links := list(_experiment_links(store, address)):
        print(*(f"{name}\n  {link}" for name, link in links), sep="\n")
    print(f"MLflow's UI will be at {address}/#/?workflowType=machine_learning in a few seconds. Ctrl-C stops it.")
    sys.stdout.flush()

    command = [sys.executable, "-P", "-m", "mlflow", "server", "--host", LOOPBACK, "--port", str(port)]
    command += ["--workers", "1", "--uvicorn-opts", "--no-access-log"]
    command += ["--default-artifact-root", store.artifacts.as_uri(), "--no-serve-artifacts"]
    environment = {
        # The address goes by the environment, where other users of the machine cannot read a password in it.
        "MLFLOW_BACKEND_STORE_URI": store.uri,
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
        "MLFLOW_ENABLE_AI_GATEWAY": "false",
        "MLFLOW_MODEL_CATALOG_URI": "",
        "TMPDIR": str(store.scratch),
    }
    os.chdir(store.scratch)
    os.execve(sys.executable, command, {**os.environ, **environment})


def _experiment_links(store: "Store", address: str) -> Iterator[tuple[str, str]]:
    for experiment in store.client.search_experiments(order_by=["name"]):
        if experiment.name == "Default":
            continue
        link = f"{address}/#/experiments/{experiment.experiment_id}/runs?workflowType=machine_learning"
        if next(store.runs(experiment.experiment_id, role="parent", purpose="benchmark"), None):
            tag = f"mlflow.sharedViewState.{VIEW_NAME}"
            store.client.set_experiment_tag(experiment.experiment_id, tag, json.dumps(VIEW))
            link += f"&viewStateShareKey={VIEW_NAME}"
        yield experiment.name, link
