"""`benchmark predict`."""

import json
import sys
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from benchmark.cli import options
from benchmark.datasets.errors import UserError
from benchmark.environment import confine_libraries

if TYPE_CHECKING:
    from benchmark.prediction import Prediction

EARLIEST_DATE = 10 * 365 * 86_400
"""A clock that reads less counts seconds from the start of the log, as LANL's does."""


def predict(
    run_id: Annotated[str, typer.Option("--run", metavar="ID", help="A run's id, or the start of it.")],
    data: Annotated[Path, typer.Option(metavar="PATH", help="A log in the format that the run was trained on.")],
    top: Annotated[int, typer.Option(metavar="N", min=1, help="How many hosts, and how many links.")] = 10,
    assignments: Annotated[
        list[str] | None, typer.Option("--set", metavar="dataset.KEY=VALUE", help="Where this log is read otherwise.")
    ] = None,
    plugins: options.Plugins = None,
    workspace: options.Workspace = options.DEFAULT_WORKSPACE,
    as_json: options.Json = False,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV in place of a table.")] = False,
) -> None:
    """Rank the hosts and links most at risk in the window after a log ends."""
    if as_json and as_csv:
        raise UserError("Choose one of --json and --csv.")
    if other := [text for text in assignments or () if not text.strip().startswith("dataset.")]:
        raise UserError(f"A trained model is fixed, so --set takes only dataset.KEY=VALUE here, and not {other[0]!r}.")
    confine_libraries(workspace)
    from benchmark import api
    from benchmark.cli.output import print_json
    from benchmark.config import gather
    from benchmark.plugins import load_plugin_files
    from benchmark.spreadsheet import csv_text

    load_plugin_files(plugins)
    settings = gather(None, assignments).sections.get("dataset")
    prediction = api.predict(run_id, data, top=top, settings=settings, workspace=workspace)
    for note in prediction.notes:
        print(f"Note: {note}", file=sys.stderr)
    if as_json:
        rows = json.loads(prediction.ranking.to_json(orient="records"))
        ranked = {f"{kind}s": [row for row in rows if row["kind"] == kind] for kind in ("host", "link")}
        print_json({"start": prediction.start, "end": prediction.end, **ranked})
    elif as_csv:
        print(csv_text(prediction.ranking.assign(start=prediction.start, end=prediction.end)), end="")
    else:
        _print_tables(prediction)


def _print_tables(prediction: "Prediction") -> None:
    from benchmark.cli.output import print_table
    from benchmark.splits import RECENT

    start, end = (
        f"{datetime.fromtimestamp(second, UTC):%Y-%m-%d %H:%M:%S} UTC" if second > EARLIEST_DATE else f"second {second}"
        for second in (prediction.start, prediction.end)
    )
    for kind, ranked in prediction.ranking.groupby("kind", sort=False):
        shown = ranked.drop(columns="kind").dropna(axis=1, how="all").round({"score": 2}).astype(object).fillna("")
        header = [
            "source" if name == "host" and kind == "link" else name.replace("_", "\n", 1).replace("_", " ")
            for name in shown.columns
        ]
        print_table(header, shown.to_numpy().tolist(), f"{str(kind).title()}s most at risk from {start} to {end}")
        print()
    print(f"Scores rank; they are not probabilities. Lately is the last {RECENT} windows.")
