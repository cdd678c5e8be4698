"""The figures of one board. Each takes from the score sheets only what it draws, so that they can be let go."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import seaborn as sns
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import StepPatch
from matplotlib.ticker import MaxNLocator

from benchmark.ranking import Ranking
from benchmark.report.bootstrap import coarsened
from benchmark.report.canvas import Palette, legend, panels, plain_numbers
from benchmark.report.document import Plot
from benchmark.report.standings import Standings
from benchmark.report.statistics import Judgement
from benchmark.score_sheet import ScoreSheet

Sheets = Mapping[str, Sequence[ScoreSheet]]

TIMELINE_WINDOWS = 100
TIMELINE_MODELS = 5
IN_THE_PAPERS_TIMELINE = ("ac-ode", "graph-ode", "gat-gru")
TRUTH_COLOUR = "#B3261E"


def median_sheet(standings: Standings, sheets: Sheets, task: str, name: str) -> ScoreSheet:
    scores = standings.judgements[task].by_seed[name]
    return sheets[name][int(np.argsort(scores)[(len(scores) - 1) // 2])]


def scores_with_intervals(judgements: Mapping[str, Judgement], colours: Mapping[str, str]) -> Figure:
    """A panel for each task, and in it a row for each model."""
    rows = max(len(judgement.by_seed) for judgement in judgements.values())
    figure, axes = panels(1, len(judgements), 0.8 + 0.28 * rows)
    for ax, (task, judgement) in zip(axes[0], judgements.items(), strict=True):
        names = [name for name, scores in judgement.by_seed.items() for _ in scores]
        values = [score for scores in judgement.by_seed.values() for score in scores]
        sns.stripplot(x=values, y=names, hue=names, palette=dict(colours), jitter=False, size=4, alpha=0.5, ax=ax)
        for row, name in enumerate(judgement.by_seed):
            ax.plot(judgement.mean(name), row, "|", color=colours[name], markersize=13, markeredgewidth=2.5)
            if name in judgement.intervals:
                ax.plot(judgement.intervals[name], [row, row], color=colours[name], linewidth=1.5)
        ax.set(xlabel=f"{task.capitalize()} AP", ylabel="", ylim=(len(judgement.by_seed) - 0.5, -0.5))
        ax.set_xlim(np.array([-0.02, 1.05]) * ax.dataLim.xmax)
        ax.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    return figure


def intervals_note(judgements: Mapping[str, Judgement]) -> str:
    has_intervals = any(judgement.intervals for judgement in judgements.values())
    ending = "A line spans the 95% interval." if has_intervals else "There are too few attack episodes for intervals."
    return f"A dot is a seed and a bar is the mean. {ending}"


def ranking_plot(standings: Standings, palette: Palette) -> Plot:
    judgements = {task: standings.judgements[task] for task in standings.tasks}
    note = intervals_note(judgements)
    return Plot("ap", "Average precision on test", lambda: scores_with_intervals(judgements, palette.colours), note)


def precision_recall_plot(standings: Standings, sheets: Sheets, palette: Palette) -> Plot:
    curves = {
        task: {
            name: precision_recall(median_sheet(standings, sheets, task, name).rankings[task])
            for name in standings.judgements[task].by_seed
        }
        for task in standings.tasks
    }
    dashes = {name: "--" if name in standings.board.floors else "-" for name in standings.board.contenders}

    def draw() -> Figure:
        figure, axes = panels(1, len(curves), 3.8)
        for ax, (task, by_model) in zip(axes[0], curves.items(), strict=True):
            for name, (recall, precision) in reversed(by_model.items()):
                style = {"color": palette.colours[name], "linestyle": dashes[name], "drawstyle": "steps-pre"}
                sns.lineplot(x=recall, y=precision, estimator=None, sort=False, linewidth=1.4, ax=ax, **style)
            ax.set(title=f"{task.capitalize()}s", xlabel="Recall", ylabel="Precision", xlim=(0, 1.01))
            judgement = standings.judgements[task]
            if judgement.mean(judgement.leader) < 0.2:
                ax.set_yscale("log")
                ax.set_ylim(min(ax.get_ylim()[0], 0.008), 1.2)
                plain_numbers(ax.yaxis)
            else:
                ax.set_ylim(0, 1.02)
        names = dict.fromkeys(name for by_model in curves.values() for name in by_model)
        legend(figure, {name: palette.handle(name, marker="", linestyle=dashes[name], linewidth=2) for name in names})
        return figure

    note = "Each model's median seed; floors are dashed. A curve ends where the candidates do."
    return Plot("precision-recall", "Precision against recall", draw, note)


def precision_recall(ranking: Ranking) -> tuple[np.ndarray, np.ndarray]:
    """Recall and precision as the threshold falls, from recall 0."""
    coarse = coarsened(ranking)
    positives, negatives = coarse.pooled()
    found = np.cumsum(positives[::-1])[: coarse.covered.sum()]
    precision = found / (found + np.cumsum(negatives[::-1])[1::2][: len(found)])
    return np.append(0, found / positives.sum()), np.append(precision[:1] if len(found) else np.nan, precision)


class _Timeline(NamedTuple):
    positives: np.ndarray
    risks: dict[str, np.ndarray]


def timeline_plot(standings: Standings, sheets: Sheets, palette: Palette) -> Plot:
    """The counterpart of the paper's figure 3."""
    tasks = standings.tasks
    ranked = [name for name in standings.judgements[tasks[0]].by_seed if all(t in sheets[name][0].top for t in tasks)]
    if not ranked:
        tasks, ranked = tasks[:1], list(standings.judgements[tasks[0]].by_seed)
    wanted = dict.fromkeys([ranked[0], standings.best_floor(tasks[0]), *IN_THE_PAPERS_TIMELINE, *ranked])
    names = [name for name in wanted if name in ranked and name is not None][:TIMELINE_MODELS]
    sheet = sheets[ranked[0]][0]
    lines = {
        task: _Timeline(
            sheet.rankings[task].positives.sum(1),
            {name: np.mean([seed.mean_risk[task] for seed in sheets[name]], 0) for name in names},
        )
        for task in sheet.top
        if task in tasks
    }
    length, clock = min(TIMELINE_WINDOWS, len(sheet.clock)), sheet.clock
    attacked = sheet.rankings[tasks[0]].positives.sum(1) > 0
    counts = np.convolve(attacked, np.ones(length), "valid")
    fullest = np.flatnonzero(counts == counts.max())
    shown = np.arange(length) + fullest[len(fullest) // 2]
    minutes = sheet.window_seconds / 60

    def draw() -> Figure:
        figure, axes = panels(1 + len(names), len(lines), 1.1 + 0.8 * (1 + len(names)), sharex=True)
        for column, (task, line) in zip(axes.T, sorted(lines.items()), strict=True):
            steps = np.append(shown, shown[-1] + 1) + 0.5
            column[0].stairs(line.positives[shown], steps, fill=True, color=TRUTH_COLOUR)
            column[0].set_title(f"{task.capitalize()}s")
            column[0].yaxis.set_major_locator(MaxNLocator(3, integer=True))
            for ax, (name, risk) in zip(column[1:], line.risks.items(), strict=True):
                sns.lineplot(x=shown + 1, y=risk[shown], estimator=None, color=palette.colours[name], ax=ax)
                shade = {"color": TRUTH_COLOUR, "alpha": 0.12, "transform": ax.get_xaxis_transform()}
                ax.add_artist(StepPatch(line.positives[shown] > 0, steps, linewidth=0, **shade))
                ax.set_ylim(0, 1.15 * max(risk[shown].max(), 1e-9))
                ax.yaxis.set_major_locator(MaxNLocator(2))
                plain_numbers(ax.yaxis)
            for ax in column:
                ax.grid(False, axis="x")
                for gap in shown[1:][np.diff(clock[shown]) > 1]:
                    ax.axvline(gap + 0.5, color="#444444", linestyle=":", linewidth=1)
            column[-1].set(xlabel=f"Test window ({minutes:g} minutes each)", xlim=(steps[0], steps[-1]))
            column[-1].xaxis.set_major_locator(MaxNLocator(6, integer=True))
        for ax, name in zip(axes[:, 0], ["attacked", *names], strict=True):
            ax.set_ylabel(name, rotation=0, horizontalalignment="right", verticalalignment="center", labelpad=10)
        figure.align_ylabels()
        legend(figure, {"window with an attack": Line2D([], [], color=TRUTH_COLOUR, alpha=0.2, linewidth=8)})
        return figure

    note = "Top: attacked items in each window. Below: the mean predicted probability, over items and seeds."
    note += " Each row has its own scale: a model's level reflects its training, so read the shape."
    if length < len(clock):
        note += f" Shown are the {length} of {len(clock)} test windows that hold the most attack windows."
    if (np.diff(clock[shown]) > 1).any():
        note += " A dotted line marks skipped windows."
    return Plot("timeline", "Predicted risk over time against the truth", draw, note)
