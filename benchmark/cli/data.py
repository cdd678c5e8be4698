"""`benchmark data`."""

import inspect
import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer

from benchmark.cli import options
from benchmark.datasets.errors import UserError
from benchmark.environment import confine_libraries

app = typer.Typer(no_args_is_help=True, help="List, describe, download and simulate data sets.")

Name = Annotated[str, typer.Argument(metavar="NAME", help="See `benchmark data list`.")]


@app.command("list")
def list_datasets(
    plugins: options.Plugins = None,
    workspace: options.Workspace = options.DEFAULT_WORKSPACE,
    as_json: options.Json = False,
) -> None:
    """Show every data set and its settings."""
    from benchmark.cli.output import print_json, print_table
    from benchmark.plugins import DATASETS, BrokenPlugin, load_plugin_files

    load_plugin_files(plugins)
    for message in DATASETS.shadowed():
        print(message, file=sys.stderr)
    listed = []
    for name in sorted(DATASETS.names()):
        try:
            source = DATASETS.load(name)
        except BrokenPlugin as error:
            print(f"Left out: {error}", file=sys.stderr)
            continue
        fields = source.Settings.model_fields
        settings = {key: None if field.is_required() else field.default for key, field in fields.items()}
        description = inspect.cleandoc(source.__doc__ or "").partition("\n")[0]
        listed.append({"name": name, "description": description, "origin": DATASETS.origin(name), "settings": settings})
    if as_json:
        print_json(listed)
    else:
        rows = ([each["name"], each["description"], " ".join(each["settings"])] for each in listed)
        print_table(["name", "description", "settings (dataset.*)"], rows)


@app.command()
def info(
    name: Annotated[str | None, typer.Argument(metavar="NAME", help="Needed unless --config names it.")] = None,
    data: options.Data = None,
    protocol: options.Protocol = None,
    assignments: options.Set = None,
    config: options.Config = None,
    plugins: options.Plugins = None,
    workspace: options.Workspace = options.DEFAULT_WORKSPACE,
    as_json: options.Json = False,
) -> None:
    """Read a log and describe it: counts, splits, a timeline, and what was left out."""
    confine_libraries(workspace)
    from benchmark.cli.data_info import describe, print_description
    from benchmark.cli.output import print_json
    from benchmark.config import gather
    from benchmark.plugins import load_plugin_files

    load_plugin_files(plugins)
    request = gather(config, assignments, dataset=name, data=data, protocol=protocol)
    if request.settings.dataset is None:
        raise UserError("Name a data set, as in `benchmark data info demo`. `benchmark data list` shows them all.")
    description = describe(request.data.open(workspace))
    (print_json if as_json else print_description)(description)


@app.command()
def fetch(
    name: Name,
    url: Annotated[str | None, typer.Option("--url", metavar="URL", help="A mirror's folder, or a file in it.")] = None,
    workspace: options.Workspace = options.DEFAULT_WORKSPACE,
) -> None:
    """Download a data set into the workspace, or say where to get it. An interrupted download resumes."""
    from rich.console import Console
    from rich.progress import BarColumn, DownloadColumn, Progress, TimeRemainingColumn, TransferSpeedColumn

    from benchmark.datasets import fetch as downloads
    from benchmark.plugins import DATASETS

    source = DATASETS.load(name)
    if source.download is None or source.download not in downloads.DOWNLOADS:
        if url:
            raise UserError(f"The data set {name!r} has no download, so --url does not apply. {source.how_to_get}")
        print(source.how_to_get or f"The data set {name!r} needs no download.")
        return
    folder, tasks = workspace / "downloads" / source.download, {}
    columns = "{task.description}", BarColumn(), DownloadColumn(), TransferSpeedColumn(), TimeRemainingColumn()
    with Progress(*columns, console=Console(stderr=True), redirect_stdout=False) as progress:

        def on_progress(step: str, done: int, total: int | None) -> None:
            if step not in tasks:
                tasks[step] = progress.add_task(step, total=total, completed=done)
            progress.update(tasks[step], completed=done)

        warnings = downloads.fetch(downloads.DOWNLOADS[source.download], folder, url, on_progress)
    for warning in warnings:
        print(f"Warning: {warning}", file=sys.stderr)
    print(f"{folder} holds the files, and --dataset {name} reads them from there.")


@app.command()
def simulate(
    name: Annotated[str, typer.Argument(metavar="NAME", help="The format: lanl, cicids2017, optc or table.")],
    out: Annotated[Path, typer.Argument(metavar="OUT", help="A new or empty folder.")],
    seed: Annotated[int | None, typer.Option("--seed", metavar="N", help="Default: 0.")] = None,
    assignments: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="Such as hosts=50, windows=96 or events=9000."),
    ] = None,
    workspace: options.Workspace = options.DEFAULT_WORKSPACE,
) -> None:
    """Write a simulated log in a data set's own format."""
    from rich.console import Console

    from benchmark.datasets.demo import SCENARIO
    from benchmark.datasets.simulation.simulate import simulate as write

    settings: dict[str, object] = dict(SCENARIO) if name == "demo" else {}
    for assignment in assignments or ():
        key, equals, value = assignment.partition("=")
        if not equals:
            raise UserError(f"--set takes KEY=VALUE, as in --set hosts=50, and {assignment!r} has no '='.")
        settings[key.strip().removeprefix("dataset.")] = value
    if seed is not None:
        settings["seed"] = seed
    same_format = {"demo": "lanl", "cicids2017-wednesday": "cicids2017", "cicids2017-portscan": "cicids2017"}
    with Console(stderr=True).status("Simulating"):
        files = write(same_format.get(name, name), out.expanduser(), settings)
    megabytes = sum(file.stat().st_size for file in files) / 1e6
    print(
        f"Wrote a simulated log of {megabytes:,.1f} MB. Next: benchmark data info {name} --data {shlex.quote(str(out))}"
    )
