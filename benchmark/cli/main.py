"""The entry point of the `benchmark` command."""

import sys
from typing import Annotated

import typer

from benchmark import __version__
from benchmark.cli import data, models, predict, report, run, study, ui
from benchmark.datasets.errors import UserError

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
)
app.command()(run.run)
app.add_typer(data.app, name="data")
app.add_typer(models.app, name="models")
app.add_typer(study.app, name="study")
app.command()(report.report)
app.command()(ui.ui)
app.command()(predict.predict)


def _print_version(asked: bool) -> None:
    if asked:
        print(__version__)
        raise typer.Exit


@app.callback()
def _benchmark(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Show the version.")] = False,
) -> None:
    """Forecast network attacks on dynamic graphs. Start with: benchmark run --models all --dataset demo"""


def main() -> None:
    try:
        app(prog_name="benchmark")
    except (UserError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
