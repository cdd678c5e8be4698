"""`benchmark run`."""

import sys

import typer

from benchmark.cli import options
from benchmark.environment import confine_libraries


def run(
    models: options.Models = None,
    dataset: options.DatasetName = None,
    data: options.Data = None,
    protocol: options.Protocol = None,
    seeds: options.Seeds = None,
    epochs: options.Epochs = None,
    assignments: options.Set = None,
    config: options.Config = None,
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
    device: options.Device = "auto",
    plugins: options.Plugins = None,
    dry_run: options.DryRun = False,
    force: options.Force = False,
    workspace: options.Workspace = options.DEFAULT_WORKSPACE,
    as_json: options.Json = False,
) -> None:
    """Train and test models on a data set, and record every run in MLflow."""
    confine_libraries(workspace)
    from benchmark.cli.dry_run import print_plan
    from benchmark.cli.output import print_json
    from benchmark.cli.summary import print_next_steps, print_summary
    from benchmark.config import gather
    from benchmark.plugins import load_plugin_files

    load_plugin_files(plugins)
    request = gather(
        config, assignments, models=models, dataset=dataset, data=data, protocol=protocol, seeds=seeds, epochs=epochs
    )
    specs = request.runs()

    from benchmark.runner import Runner

    runner = Runner(workspace, device, force, jobs, scheduler)
    if dry_run:
        print_plan(runner, runner.plan(specs), as_json)
        return
    results = runner.run(specs)
    if as_json:
        print_json([result.as_json() for result in results])
    else:
        opened = runner.dataset(specs[0].data)
        origin = f", {opened.origin} data" if opened.origin in ("simulated", "partial") else ""
        print_summary(results, f"{opened.name}, {opened.rules.protocol} protocol{origin}")
        print_next_steps(results)
    if failed := sum(result.status == "failed" for result in results):
        print(f"{failed} of {len(results)} runs failed. MLflow has each reason and traceback.", file=sys.stderr)
        raise typer.Exit(1)
