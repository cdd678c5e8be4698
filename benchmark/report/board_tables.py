"""The tables of one board."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from benchmark.metrics import ALERTS
from benchmark.report import published
from benchmark.report.document import Cell, Table
from benchmark.report.standings import Standings
from benchmark.report.statistics import Comparison
from benchmark.report.wording import TASKS, VIEW_NAMES
from benchmark.score_sheet import ScoreSheet

OVER_SEEDS = "Mean ± standard deviation over seeds."
TEST_HEADER = ("Difference", "95% interval", "p", "Holm p", "Verdict")
LISTED_ALERTS = 10


def leaderboard(standings: Standings, view: str) -> Table:
    judgement, floor = standings.judgements[view], standings.best_floor(view)
    columns = {
        "Model": [_model(standings, name) for name in judgement.by_seed],
        "Seeds": [Cell.of(len(scores), "{}") for scores in judgement.by_seed.values()],
        "AP": _best_in_bold([Cell.over_seeds(scores) for scores in judgement.by_seed.values()]),
    }
    if judgement.intervals:
        columns["95% interval"] = [Cell.interval(judgement.intervals[name]) for name in judgement.by_seed]
        for role, reference in {"best floor": floor, "leader": judgement.leader}.items():
            if reference and len(judgement.by_seed) > 1:
                columns[f"Against the {role}"] = [
                    Cell(f"is the {role}" if name == reference else judgement.comparisons[name, reference].verdict)
                    for name in judgement.by_seed
                ]
    else:
        hits = [standings.board.contenders[name].values(f"{view}_hits_at_10") for name in judgement.by_seed]
        columns["Hits@10"] = _best_in_bold(list(map(Cell.over_seeds, hits)))
        columns["Verdict"] = [Cell("not enough data")] * len(hits)
    any_model = standings.board.contenders[judgement.leader]
    chance, positives = (any_model.values(f"{view}_{name}")[0] for name in ("chance_ap", "positives"))
    note = f"{OVER_SEEDS} Positives in test: {positives:,.0f}. Attack episodes that hold them: {judgement.episodes}."
    note += f" Chance AP: {Cell.of(chance).text}."
    if (coverage := any_model.values(f"{view}_coverage")[0]) < 1:
        note += f" {coverage:.0%} of the positives are candidates; the others count as missed."
    if leak := any_model.values(f"{view}_leak_rule_ap"):
        note += f" A rule that only exploits how the candidates were chosen scores {Cell.of(leak[0]).text}."
    rows = list(zip(*columns.values(), strict=True))
    title = f"{VIEW_NAMES[view].capitalize()} leaderboard"
    return Table(f"{view}-leaderboard", title, list(columns), rows, note, folded=view not in TASKS)


def results(standings: Standings, task: str) -> Table:
    """The counterpart of the paper's tables 1 and 2."""
    names = {"AP": "ap", "AUC": "auc", "Hits@1": "hits_at_1", "Hits@10": "hits_at_10"}
    columns = {heading: (task, name) for heading, name in names.items()}
    rows, note, ours = _metric_rows(standings, task, columns), OVER_SEEDS, standings.board.any
    leader = standings.board.contenders[standings.judgements[task].leader]
    if leader.values(f"{task}_leak_rule_ap"):
        leak = [Cell.over_seeds(leader.values(f"{task}_leak_rule_{name}")) for name in names.values()]
        rows.append([Cell("candidate-leak rule"), *leak])
        note += " The candidate-leak rule needs no training: it picks new pairs from known attack sources."
    in_paper = [
        [Cell(published.label(model, ours)), *(Cell.of(figures.get(f"{task}_{name}")) for name in names.values())]
        for model, figures in published.published(ours).items()
        if f"{task}_ap" in figures
    ]
    note += f" {published.caveat(ours)}" if in_paper else ""
    return Table(f"{task}-results", f"{task.capitalize()} results", ["Model", *columns], rows + in_paper, note)


def alerts(standings: Standings, task: str) -> Table:
    columns = {f"{name.capitalize()}@{k}": (task, f"{name}_at_{k}") for k in ALERTS for name in ("precision", "recall")}
    note = f"{OVER_SEEDS} An analyst reads the top 10 or 100 of every test window, quiet ones included."
    title = f"{task.capitalize()} alerts"
    return Table(f"{task}-alerts", title, ["Model", *columns], _metric_rows(standings, task, columns), note)


def hard_cases(standings: Standings) -> Table | None:
    views = [view for view in VIEW_NAMES if view in standings.judgements and view not in TASKS]
    if not views:
        return None
    columns = {f"{VIEW_NAMES[view].capitalize()} AP": (view, "ap") for view in views}
    if "node_destination" in views:
        columns["Destination Hits@10"] = "node_destination", "hits_at_10"
    note = f"{OVER_SEEDS} An onset was not attacked in the six windows before. A destination is the victim's end."
    rows = _metric_rows(standings, standings.tasks[0], columns)
    return Table("onsets", "Onsets and destinations", ["Model", *columns], rows, note)


def paired_tests(standings: Standings, task: str) -> Table | None:
    judgement = standings.judgements[task]
    references = list(dict.fromkeys(filter(None, [judgement.leader, standings.best_floor(task)])))
    rows = [
        [_model(standings, name), Cell(reference), *comparison_cells(judgement.comparisons[name, reference])]
        for reference in references
        for name in judgement.by_seed
        if name != reference
    ]
    if not (rows and judgement.intervals):
        return None
    note = (
        f"Holm's correction covers all {len(judgement.comparisons) // 2} pairs; the intervals are for one pair alone. "
        f"The {judgement.episodes} episodes weigh as much as {judgement.effective_episodes:.1f} of equal size."
    )
    title = f"Paired tests of {task} AP"
    return Table(f"{task}-tests", title, ["Model", "Against", *TEST_HEADER], rows, note, folded=True)


def comparison_cells(test: Comparison) -> list[Cell]:
    p_values = [Cell("<0.001", {"": p}) if p is not None and p < 0.001 else Cell.of(p) for p in (test.p, test.p_holm)]
    return [Cell.of(test.difference), Cell.interval(test.interval), *p_values, Cell(test.verdict)]


def highest_alerts(model: str, sheet: ScoreSheet, task: str) -> Table:
    top, truth = (next(v for name, v in by.items() if name == task) for by in (sheet.top, sheet.positives))
    attacked = set(zip(*(column.tolist() for column in truth[:3]), strict=True))
    ends = {"Source": top.source, "Destination": top.destination} if task == "edge" else {"Host": top.source}
    rows = [
        [
            Cell.of(int(top.window[row]) + 1, "{}"),
            *(Cell(str(sheet.names[end[row]])) for end in ends.values()),
            Cell.of(float(top.score[row]), "{:.2f}"),
            Cell("yes" if tuple(int(column[row]) for column in top[:3]) in attacked else "no"),
        ]
        for row in np.argsort(-top.score, kind="stable")[:LISTED_ALERTS]
    ]
    header = ["Test window", *ends, "Score", "Attacked"]
    return Table(f"{task}-highest", f"The highest {task} scores of {model}", header, rows, "Its median seed.", True)


def _metric_rows(standings: Standings, order: str, columns: Mapping[str, tuple[str, str]]) -> list[list[Cell]]:
    """A row for each model and one for chance. Each column is a view and a metric."""
    contenders = standings.board.contenders
    has_any = [name for name, each in contenders.items() if any(each.values(f"{v}_{m}") for v, m in columns.values())]
    names = list(dict.fromkeys([*(n for n in standings.judgements[order].by_seed if n in has_any), *has_any]))
    cells = [
        [
            *_best_in_bold([Cell.over_seeds(contenders[name].values(f"{view}_{metric}")) for name in names]),
            Cell.over_seeds(contenders[standings.judgements[view].leader].values(f"{view}_chance_{metric}")[:1]),
        ]
        for view, metric in columns.values()
    ]
    labels = [*(_model(standings, name) for name in names), Cell("chance")]
    return [list(row) for row in zip(labels, *cells, strict=True)]


def _model(standings: Standings, name: str) -> Cell:
    return Cell(f"{name} (floor)" if name in standings.board.floors else name, model=name)


def _best_in_bold(cells: Sequence[Cell]) -> list[Cell]:
    """Nothing is bold where all are equal."""
    values = [round(cell.numbers.get("", -1), 12) for cell in cells]
    return [replace(cell, bold=value == max(values) > min(values)) for cell, value in zip(cells, values, strict=True)]
