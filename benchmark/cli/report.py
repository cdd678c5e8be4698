"""`benchmark report`."""

from pathlib import Path
from typing import Annotated

import typer

from benchmark.cli import options


def report(
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Default: the folder `report` in the workspace.")
    ] = None,
    as_json: options.Json = False,
    workspace: options.Workspace = options.DEFAULT_WORKSPACE,
) -> None:
    """Compare the finished runs: verdicts, tables and figures in one HTML file."""
    from benchmark.cli.output import print_json
    from benchmark.report.boards import boards_of
    from benchmark.report.runs import contenders
    from benchmark.report.standings import Standings
    from benchmark.store import Store
    from benchmark.study_records import is_ranked

    store = Store(workspace)
    boards = boards_of(contenders(filter(is_ranked, store.runs(status="FINISHED", role="run"))))
    all_ = [Standings.of(b, {n: c.sheets(store) for n, c in b.contenders.items()}) for b in boards]
    print_json({"leaderboards": [each.as_json() for each in all_]})
