"""`benchmark ui`."""

import os
import socket
import sys
from typing import Annotated

import typer

from benchmark.cli import options
from benchmark.datasets.errors import UserError

LOOPBACK = "127.0.0.1"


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
    print(f"MLflow's UI will be at http://{LOOPBACK}:{port} in a few seconds. Ctrl-C stops it.", flush=True)
    command = [
        sys.executable,
        "-P",
        "-m",
        "mlflow",
        "server",
        "--host",
        LOOPBACK,
        "--port",
        str(port),
        "--workers",
        "1",
    ]
    command += ["--default-artifact-root", store.artifacts.as_uri(), "--no-serve-artifacts"]
    # The address goes by the environment, where other users of the machine cannot read a password in it.
    environment = {"MLFLOW_BACKEND_STORE_URI": store.uri, "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    os.chdir(store.scratch)
    os.execve(sys.executable, command, {**os.environ, **environment})
