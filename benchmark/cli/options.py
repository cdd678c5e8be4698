"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

from benchmark import environment

DEFAULT_WORKSPACE = environment.DEFAULT_WORKSPACE

Workspace = Annotated[
    Path,
    typer.Option(
        "--workspace",
        envvar=environment.WORKSPACE_VARIABLE,
        metavar="DIR",
        help="Folder for downloads, cache, MLflow and studies.",
    ),
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON in place of a table.")]
Data = Annotated[
    Path | None, typer.Option("--data", metavar="PATH", help="The log: a file, a folder or a zip archive.")
]
DatasetName = Annotated[str | None, typer.Option("--dataset", metavar="NAME", help="See `benchmark data list`.")]
Models = Annotated[
    str | None, typer.Option("--models", metavar="all|a,b", help="See `benchmark models list`.", show_default=False)
]
Protocol = Annotated[str | None, typer.Option("--protocol", metavar="strict|paper", help="Default: strict.")]
Seeds = Annotated[int | None, typer.Option("--seeds", metavar="N", help="Default: 3 under strict, 10 under paper.")]
Epochs = Annotated[int | None, typer.Option("--epochs", metavar="N", help="The most epochs to train. Default: 100.")]
Set = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Such as label_delay=6, model.history=3 or dataset.window=300."),
]
Config = Annotated[Path | None, typer.Option("--config", metavar="FILE", help="Settings in YAML, JSON or TOML.")]
Plugins = Annotated[
    list[Path] | None, typer.Option("--plugin", metavar="FILE", help="A file with a model or data set.")
]
Jobs = Annotated[
    int | None, typer.Option("--jobs", metavar="N", min=1, help="Parallel processes. Default: by the size of the job.")
]
Device = Annotated[str, typer.Option("--device", metavar="auto|cpu|cuda|cuda:N", help="Where neural models run.")]
Scheduler = Annotated[str | None, typer.Option("--scheduler", metavar="tcp://HOST:PORT", help="A Dask scheduler.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="List the runs, which are done, and a time estimate.")]
Force = Annotated[bool, typer.Option("--force", help="Run again even what is already finished.")]
