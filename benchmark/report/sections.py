"""The sections of a board and of a data set."""

from benchmark.report import board_figures, board_tables
from benchmark.report.boards import data_title
from benchmark.report.canvas import Palette
from benchmark.report.document import Cell, Plot, Section, Table
from benchmark.report.runs import Contender
from benchmark.report.standings import Standings
from benchmark.report.wording import TASKS, VIEW_NAMES, listed

CANDIDATES = {
    "all": "Every pair that the graph's relations allow is a candidate edge.",
    "recent": "Candidate edges come from the past alone: recent pairs, and those of known attacks and attack sources.",
    "recent-and-target": "Candidate edges are recent pairs, random pairs, and the target window's own attacks.",
}
SPLIT_COLUMNS = {
    "samples": "Windows",
    "attack_windows": "With an attack",
    "episodes": "Episodes",
    "positive_nodes": "Positive nodes",
    "positive_edges": "Positive edges",
}


def leaderboard_section(standings: Standings, palette: Palette) -> Section:
    board = standings.board
    parts: list[str | Table | Plot] = []
    for task in standings.tasks:
        parts += [standings.in_words(task), board_tables.leaderboard(standings, task)]
    if not standings.tasks:
        parts.append(
            f"Not enough data: the test split holds no attack, so {listed(list(board.contenders))} cannot score."
        )
    elif len(board.contenders) > 1 and not board.is_aside:
        parts.append(board_figures.ranking_plot(standings, palette))
    cautions = list(board.any.notes)
    if board.tuned_by:
        variants = [contender.tags["variant"] for contender in board.contenders.values()]
        cautions.append(f"Settings, from the study {board.tuned_by}: {'; '.join(variants)}.")
    if board.failed:
        cautions.append(f"These runs failed, and no mean includes them: {listed(board.failed)}.")
    if board.superseded:
        cautions.append(f"Runs left out because their model's code has changed since: {board.superseded}.")
    return Section(board.title, board.any.marks, parts, cautions, [board.any.experiment])


def results_section(standings: Standings, sheets: board_figures.Sheets, palette: Palette) -> Section:
    tasks, board = standings.tasks, standings.board
    leader = standings.judgements[tasks[0]].leader
    hard_views = [view for view in VIEW_NAMES if view in standings.judgements and view not in TASKS]
    parts = [
        *(board_tables.results(standings, task) for task in tasks),
        *(board_tables.paired_tests(standings, task) for task in tasks),
        board_figures.precision_recall_plot(standings, sheets, palette),
        board_figures.timeline_plot(standings, sheets, palette),
        *(board_tables.alerts(standings, task) for task in tasks),
        board_tables.highest_alerts(leader, board_figures.median_sheet(standings, sheets, tasks[0], leader), tasks[0]),
        board_tables.hard_cases(standings),
        *(board_tables.leaderboard(standings, view) for view in hard_views if standings.judgements[view].intervals),
    ]
    return Section(board.title, board.any.marks, [part for part in parts if part], experiments=[board.any.experiment])


def data_section(contender: Contender) -> Section:
    card = contender.card
    summary = (
        f"{card['events']:,} events among {card['hosts']:,} hosts, {card['attack_events']:,} of them attacks, in "
        f"{card['windows']:,} windows of {card['window_seconds']:,} s. {CANDIDATES[card['candidates']]} "
        f"The data's fingerprint is {contender.parameters['data_fingerprint'][:16]}."
    )
    rows = [
        [Cell(split), *(Cell.of(counts[name], "{:,}") for name in SPLIT_COLUMNS)]
        for split, counts in card["splits"].items()
    ]
    note = "Episodes are bursts of attacks with at least six quiet windows between two."
    splits = Table("splits", "Splits", ["Split", *SPLIT_COLUMNS.values()], rows, note)
    return Section(data_title(contender), contender.marks, [summary, splits], contender.notes)
