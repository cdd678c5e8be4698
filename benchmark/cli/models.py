"""`benchmark models`."""

import inspect
import re
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Any

import typer

from benchmark.cli import options
from benchmark.datasets.errors import UserError
from benchmark.environment import confine_libraries

app = typer.Typer(no_args_is_help=True, help="List the models, start one of your own, and check it.")
Name = Annotated[str, typer.Argument(metavar="NAME")]


@app.command("list")
def list_models(
    plugins: options.Plugins = None,
    workspace: options.Workspace = options.DEFAULT_WORKSPACE,
    as_json: options.Json = False,
) -> None:
    """Show every model with its own settings. The JSON also has the shared settings and the search spaces."""
    confine_libraries(workspace)
    from benchmark.cli.output import print_json, print_table
    from benchmark.models.neural import NeuralSettings
    from benchmark.plugins import MODELS, load_plugin_files

    load_plugin_files(plugins)
    models = [_describe(name) for name in MODELS.names()]
    if as_json:
        return print_json(models)

    def listed(settings: dict[str, Any]) -> str:
        return " ".join(f"{name}={value}" for name, value in settings.items())

    shared = NeuralSettings().model_dump()
    rows = [
        [
            m["name"],
            m["error"] or m["description"],
            listed({k: v for k, v in m["settings"].items() if (k, v) not in shared.items()}),
        ]
        for m in models
    ]
    print_table(["model", "what it is", "its own settings"], rows)
    print(f"\nNeural models also have: {listed(shared)}")
    print("Change one with --set NAME.SETTING=VALUE, or for every model with --set model.SETTING=VALUE.")
    for message in MODELS.shadowed():
        print(message)
    return None


@app.command()
def new(
    name: Name,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where to write the file.")] = Path(),
    workspace: options.Workspace = options.DEFAULT_WORKSPACE,
) -> None:
    """Write a working model in one short file, for you to change."""
    from benchmark.plugins import MODELS, RESERVED_NAMES

    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]{0,39}", name):
        raise UserError(f"{name!r} cannot name a model. Use up to 40 letters, digits, - and _, as in my-model.")
    if name in (*MODELS.names(), *RESERVED_NAMES):
        raise UserError(f"The name {name!r} is taken. Choose another.")
    path = out / f"{name.replace('-', '_')}.py"
    if path.exists():
        raise UserError(f"{path} exists already. Choose another name, or another folder with --out.")
    class_name = name.title().replace("-", "").replace("_", "").removesuffix("Model") + "Model"
    template = (files("benchmark.cli") / "new_model.py.j2").read_text()
    out.mkdir(parents=True, exist_ok=True)
    path.write_text(
        template.replace("{{ name }}", name).replace("{{ class_name }}", class_name.replace("NeuralModel", "OwnModel"))
    )
    print(f"Wrote {path}. Next:")
    print(f"  benchmark models check {name} --plugin {path}")
    print(f"  benchmark run --models {name},ac-ode,persistence --dataset demo --plugin {path}")


@app.command()
def check(
    name: Name,
    plugins: options.Plugins = None,
    assignments: options.Set = None,
    workspace: options.Workspace = options.DEFAULT_WORKSPACE,
    as_json: options.Json = False,
) -> None:
    """Run the conformance suite that the built-in models pass."""
    confine_libraries(workspace)
    from dataclasses import asdict

    from benchmark.cli.output import print_json
    from benchmark.config import gather
    from benchmark.conformance import check_model
    from benchmark.plugins import MODELS, load_plugin_files

    load_plugin_files(plugins)
    plugin = MODELS.load(name)
    outcomes = []
    for outcome in check_model(plugin, gather(None, assignments, models=name).model_settings()[name]):
        outcomes.append(outcome)
        if not as_json:
            print(f"{'FAILED' if outcome.problem else 'ok':6}  {outcome.check}", flush=True)
            if outcome.problem:
                print(f"        {outcome.problem}\n        To fix it: {outcome.cure}")
    if as_json:
        print_json([{**asdict(outcome), "passed": not outcome.problem} for outcome in outcomes])
    if any(outcome.problem for outcome in outcomes):
        raise typer.Exit(1)


def _describe(name: str) -> dict[str, Any]:
    from dataclasses import asdict

    from benchmark.models.model import Between
    from benchmark.plugins import MODELS, BrokenPlugin

    entry: dict[str, Any] = {
        "name": name,
        "from": MODELS.origin(name),
        "description": "",
        "settings": {},
        "error": None,
    }
    try:
        plugin = MODELS.load(name)
    except BrokenPlugin as error:
        return entry | {"error": str(error)}
    return entry | {
        "description": inspect.cleandoc(plugin.__doc__ or "").partition("\n")[0],
        "floor": plugin.floor,
        "settings": plugin.Settings.model_construct().model_dump(mode="json"),
        "search_space": {k: asdict(v) if isinstance(v, Between) else list(v) for k, v in plugin.search_space.items()},
    }
