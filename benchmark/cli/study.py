"""`benchmark study`: one command for each installed study, with its settings as options."""

import inspect
import sys
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any, get_origin

import typer
from typer.core import TyperGroup

from benchmark.cli import options
from benchmark.cli.run import run
from benchmark.environment import confine_libraries

if TYPE_CHECKING:
    from pydantic.fields import FieldInfo

    from benchmark.studies.study import Report


class _Studies(TyperGroup):
    """Studies load only when this command is asked for."""

    def list_commands(self, ctx: Any) -> list[str]:
        from benchmark.studies.study import STUDIES

        return STUDIES.names()

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        from benchmark.plugins import BrokenPlugin

        try:
            return _command(cmd_name)
        except BrokenPlugin as error:
            print(f"Left out: {error}", file=sys.stderr)
            return None


app = typer.Typer(cls=_Studies, no_args_is_help=True, rich_markup_mode=None)


@app.callback()
def _study() -> None:
    """Run an experiment of many runs. The same command resumes it, and reuses what is finished."""


def _command(kind: str) -> Any:
    from benchmark.studies.study import STUDIES

    study = STUDIES.load(kind)
    fields = study.Settings.model_fields

    def command(**given: Any) -> None:
        own = {name: value for name in fields if (value := given.pop(name)) is not None}
        _run_study(kind, study.Settings.parse(own), **given)

    shared = [option.replace(kind=option.KEYWORD_ONLY) for option in inspect.signature(run).parameters.values()]
    signature = inspect.Signature([*(_option(name, field) for name, field in fields.items()), *shared])
    vars(command)["__signature__"] = signature
    command.__annotations__ = {name: option.annotation for name, option in signature.parameters.items()}
    own_defaults = ", ".join(
        f"--{name} {','.join(value) if isinstance(value, tuple) else value}" for name, value in study.defaults.items()
    )
    described = (inspect.getdoc(study) or "") + (f"\n\nUnless told otherwise: {own_defaults}." if own_defaults else "")
    single = typer.Typer(add_completion=False, rich_markup_mode=None)
    single.command(kind, help=described, short_help=described.partition("\n")[0])(command)
    return typer.main.get_command(single)


def _option(name: str, field: "FieldInfo") -> inspect.Parameter:
    """A tuple of words is an option that can be given several times."""
    is_repeated = get_origin(field.annotation) is tuple
    kind: Any = list[str] | None if is_repeated else field.annotation
    default = None if is_repeated else ... if field.is_required() else field.default
    flags = [f"--{name.replace('_', '-')}"] if default is False else []
    annotation = Annotated[kind, typer.Option(*flags, help=field.description)]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation)


def _run_study(
    kind: str,
    settings: Any,
    assignments: options.Set,
    config: options.Config,
    jobs: options.Jobs,
    scheduler: options.Scheduler,
    device: options.Device,
    plugins: options.Plugins,
    dry_run: options.DryRun,
    force: options.Force,
    workspace: options.Workspace,
    as_json: options.Json,
    **flags: Any,
) -> None:
    confine_libraries(workspace)
    from benchmark.cli.dry_run import print_plan
    from benchmark.cli.output import print_json
    from benchmark.config import gather
    from benchmark.plugins import load_plugin_files
    from benchmark.runner import Runner
    from benchmark.studies.study import STUDIES

    load_plugin_files(plugins)
    request = gather(config, assignments, **flags)
    with Runner(workspace, device, force, jobs, scheduler) as runner:
        study = STUDIES.load(kind)(kind, request, settings, runner)
        if dry_run:
            print_plan(runner, study.plan(), as_json)
            return
        report = study.run()
    if as_json:
        print_json(_as_json(report))
    else:
        _print_report(report)
    if report.failed:
        print(f"{report.failed} runs failed. MLflow has each reason and traceback.", file=sys.stderr)
        raise typer.Exit(1)


def _as_json(report: "Report") -> dict[str, Any]:
    record = {name: value for name, value in asdict(report.record).items() if name != "members"}
    runs = [run.as_json() | {"factors": factors} for run, factors in report.results]
    return record | {"runs": runs} | ({"studies": list(map(_as_json, report.parts))} if report.parts else {})


def _print_report(report: "Report") -> None:
    from benchmark.cli.output import print_table

    for part in report.parts:
        _print_report(part)
        print()
    record = report.record
    print(record.title + ("" if report.parts else f" [{record.name}]"), end="\n\n")
    for table in record.tables:
        print_table(table.header, table.rows, table.title)
        print()
    print("\n".join(record.conclusion))
