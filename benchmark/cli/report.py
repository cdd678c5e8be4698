"""`benchmark report`."""

import os
from pathlib import Path
from typing import Annotated

import typer

from benchmark.cli import options
from benchmark.datasets.errors import UserError


def report(
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Default: `report` in the workspace.")] = None,
    workspace: options.Workspace = options.DEFAULT_WORKSPACE,
    as_json: options.Json = False,
) -> None:
    """Compare the finished runs: verdicts, tables and figures in one HTML file."""
    if not (workspace.is_dir() or os.environ.get("MLFLOW_TRACKING_URI")):
        raise UserError(
            f"There is no workspace at {workspace}. Name one with --workspace, or start with `benchmark run`."
        )
    from benchmark.store import Store

    # It keeps matplotlib's cache in the workspace, so it comes before the imports.
    store = Store(workspace)
    from benchmark.cli.output import print_json, print_table
    from benchmark.report.board_tables import leaderboard
    from benchmark.report.build import write_report

    written = write_report(store, (out or workspace / "report").absolute())
    if as_json:
        print_json({"report": str(written.page), "leaderboards": [each.as_json() for each in written.standings]})
        return
    for standings in written.standings:
        board = standings.board
        for task in [] if board.is_aside else standings.tasks:
            table = leaderboard(standings, task)
            title = " · ".join([f"{table.title}: {board.title}", *board.any.marks])
            print_table(table.header, [[cell.text for cell in row] for row in table.rows], title)
            print(f"{standings.in_words(task)}\n")
    print(f"The report is {written.page}")
