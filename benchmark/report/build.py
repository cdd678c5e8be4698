"""From a workspace's runs to a report on disk."""

from dataclasses import dataclass
from pathlib import Path

from benchmark.datasets.errors import UserError
from benchmark.report.attachments import attach_figures
from benchmark.report.boards import boards_of
from benchmark.report.canvas import Palette
from benchmark.report.document import Chapter, Section
from benchmark.report.folder import PAGE, write_folder
from benchmark.report.page import Page
from benchmark.report.runs import contenders
from benchmark.report.sections import data_section, leaderboard_section, results_section
from benchmark.report.standings import Standings
from benchmark.report.study_sections import STUDY_NAMES, study_section
from benchmark.store import Store
from benchmark.study_records import is_ranked, read_studies


@dataclass(frozen=True)
class Report:
    page: Path
    standings: list[Standings]


def write_report(store: Store, out: Path) -> Report:
    runs = {run.info.run_id: run for run in store.runs(status="FINISHED", role="run")}
    palette = Palette(run.data.params["model"] for run in runs.values())
    finished = {run.data.tags["key"] for run in runs.values()}
    failed = (run for run in store.runs(status="FAILED", role="run") if run.data.tags["key"] not in finished)
    all_standings, results = [], []
    leaderboards: list[Section] = []
    asides: list[Section] = []
    for board in boards_of(contenders(filter(is_ranked, runs.values())), contenders(filter(is_ranked, failed))):
        sheets = {name: contender.sheets(store) for name, contender in board.contenders.items()}
        standings = Standings.of(board, sheets)
        all_standings.append(standings)
        if not board.is_aside:
            leaderboards.append(leaderboard_section(standings, palette))
            results += [results_section(standings, sheets, palette)] if standings.tasks else []
        elif any(judgement.intervals for judgement in standings.judgements.values()):
            asides.append(leaderboard_section(standings, palette))

    # The runs of a `comparison` are on the leaderboards already.
    records = [record for record in read_studies(store) if record.kind != "comparison"]
    records.sort(key=lambda record: (*STUDY_NAMES, record.kind).index(record.kind))
    studies = [section for record in records if (section := study_section(record, runs, store, palette))]
    if not (all_standings or studies):
        raise UserError(f"There are no finished test runs in {store.address}. Make some with `benchmark run`.")

    on_own_data = contenders(run for run in runs.values() if "transfer" not in run.data.params)
    data = {(each.parameters["data_fingerprint"], each.parameters["protocol"]): each for each in reversed(on_own_data)}
    chapters = [
        Chapter("Leaderboards", leaderboards),
        Chapter("Results", results),
        Chapter("Studies", studies),
        Chapter("Leaderboards with late labels", asides[::-1]),
        Chapter("Data", [data_section(contender) for contender in data.values()]),
    ]
    page = Page([chapter for chapter in chapters if chapter.sections], palette, len(runs))
    with store.lock("report"):
        write_folder(out, page.files)
        attach_figures(store, out, page.figures_by_experiment)
    return Report(out / PAGE, all_standings)
