"""The figures of the studies. Each draws the runs of one study on one data set."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import cycle
from typing import Any

import pandas as pd
import seaborn as sns
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, MaxNLocator

from benchmark.report.canvas import Palette, legend, panels
from benchmark.report.document import Plot
from benchmark.report.wording import PAPER_METRICS, TASKS
from benchmark.study_records import EFFICIENCY_METRICS, Member, StudyRecord

OVER_SEEDS = "Markers are means over seeds, and error bars are ±1 standard deviation."
SETTING_NAMES = {"history": "History length L", "steps": "ODE steps K"}
POINTS: dict[str, Any] = {"errorbar": "sd", "legend": False, "markersize": 5, "linewidth": 1.3}


def study_plots(record: StudyRecord, members: Sequence[Member], palette: Palette) -> Iterator[Plot]:
    if record.kind in _PLOTTERS:
        rows = [{**member.metrics, "model": member.model, **_as_text(member)} for member in members]
        yield from _PLOTTERS[record.kind](record, pd.DataFrame(rows), palette)


def _as_text(member: Member) -> dict[str, str]:
    return {f"factor.{name}": str(value) for name, value in member.factors.items()}


def _tasks(runs: pd.DataFrame) -> list[str]:
    return [task for task in TASKS if f"{task}_ap" in runs]


def _ascending(values: pd.Series) -> list[str]:
    """Numbers in order, then words such as `never`."""
    distinct = values.dropna().drop_duplicates()
    return list(distinct.sort_values(key=lambda texts: pd.to_numeric(texts, errors="coerce"), kind="stable"))


def _model_lines(ax: Any, runs: pd.DataFrame, x: str, y: str, palette: Palette, **style: Any) -> None:
    models = list(runs["model"].unique())
    style |= {"palette": palette.colours, "markers": [palette.markers[model] for model in models], **POINTS}
    dodge = 0.25 if len(models) > 1 else False
    sns.pointplot(runs, x=x, y=y, hue="model", hue_order=models, order=_ascending(runs[x]), dodge=dodge, ax=ax, **style)


def _sensitivity(record: StudyRecord, runs: pd.DataFrame, palette: Palette) -> Iterator[Plot]:
    """The counterpart of the paper's figure 4."""
    factors = [name for name in map(str, runs) if name.startswith("factor.") and runs[name].nunique() > 1]
    tasks = [task for task in TASKS if f"{task}_ap" in runs or f"val_{task}_ap" in runs]

    def along(factor: str) -> pd.DataFrame:
        """The runs whose other settings are their model's defaults."""
        chosen = runs[runs[factor].notna()]
        for model, defaults in record.details["defaults"].items():
            for name, value in defaults.items():
                other = f"factor.{name}"
                if other != factor and other in factors and (runs[other] == str(value)).any():
                    chosen = chosen[(chosen["model"] != model) | (chosen[other] == str(value))]
        return chosen

    def draw() -> Figure:
        figure, axes = panels(len(tasks), len(factors), 0.6 + 2.1 * len(tasks), sharey="row")
        for row, task in zip(axes, tasks, strict=True):
            for ax, factor in zip(row, factors, strict=True):
                if f"val_{task}_ap" in runs:
                    _model_lines(ax, along(factor), factor, f"val_{task}_ap", palette, linestyles="--", alpha=0.45)
                if f"{task}_ap" in runs:
                    _model_lines(ax, along(factor), factor, f"{task}_ap", palette)
                name = factor.removeprefix("factor.")
                ax.set(xlabel=SETTING_NAMES.get(name, name), ylabel=f"{task.capitalize()} AP")
        handles = {}
        for model in runs["model"].unique():
            handles[f"{model}, test"] = palette.handle(model)
            if any(f"val_{task}_ap" in runs for task in tasks):
                handles[f"{model}, validation"] = palette.handle(model, linestyle="--", alpha=0.45)
        legend(figure, handles)
        return figure

    if factors and tasks:
        note = f"{OVER_SEEDS} One setting varies in each panel. Choose on validation only."
        yield Plot("curves", "Sensitivity of AP to the settings", draw, note)


def _tuning(_: StudyRecord, runs: pd.DataFrame, palette: Palette) -> Iterator[Plot]:
    if "factor.trial" not in runs or "val_score" not in runs:
        return
    trials = runs.dropna(subset=["factor.trial", "val_score"])
    trials = trials.assign(trial=trials["factor.trial"].astype(int))
    scores = trials.groupby(["model", "trial"], as_index=False)[["val_score"]].mean()
    scores["best"] = scores.groupby("model")["val_score"].cummax()

    def draw() -> Figure:
        figure, ((ax,),) = panels(1, 1, 3.2)
        shared = {"x": "trial", "hue": "model", "palette": palette.colours, "legend": False, "ax": ax}
        sns.lineplot(scores, y="best", drawstyle="steps-post", **shared)
        sns.scatterplot(scores, y="val_score", style="model", markers=palette.markers, s=35, **shared)
        ax.set(xlabel="Trial", ylabel="Validation score")
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
        legend(figure, {model: palette.handle(model) for model in scores["model"].unique()})
        return figure

    if len(scores):
        yield Plot("trials", "Tuning trials", draw, "A marker is a trial, and a line is the best score so far.")


def _transfer(title: str, _: StudyRecord, runs: pd.DataFrame, palette: Palette) -> Iterator[Plot]:
    """The counterpart of the paper's figures 5 and 6. Masks are different test sets, so each stands alone."""
    tasks, by_mask = _tasks(runs), "factor.mask" in runs
    runs = runs.dropna(subset=[f"{task}_ap" for task in tasks], how="all")
    models = dict(zip(runs["factor.variant"], runs["model"], strict=True))
    spare = cycle("x+12")
    markers = {
        variant: palette.markers[model] if variant == model else next(spare) for variant, model in models.items()
    }
    colours = {variant: palette.colours[model] for variant, model in models.items()}

    def draw() -> Figure:
        height = 0.7 + 2.0 * len(tasks) if by_mask else (0.7 + 0.28 * len(models)) * len(tasks)
        figure, axes = panels(len(tasks), len(PAPER_METRICS), height, sharey=not by_mask)
        style = {"hue": "factor.variant", "hue_order": list(models), "palette": colours, "linestyles": "", **POINTS}
        style |= {"markers": list(markers.values()), "dodge": by_mask and min(0.55, 0.15 * (len(models) - 1))}
        for row, task in zip(axes, tasks, strict=True):
            for ax, (metric, name) in zip(row, PAPER_METRICS.items(), strict=True):
                scores = runs.assign(score=runs.get(f"{task}_{metric}", float("nan")))
                if by_mask:
                    sns.pointplot(
                        scores, x="factor.mask", y="score", order=_ascending(runs["factor.mask"]), ax=ax, **style
                    )
                else:
                    sns.pointplot(scores, x="score", y="factor.variant", ax=ax, **style)
                ax.set(title=f"{task.capitalize()} {name}", xlabel="Mask" if by_mask else "", ylabel="")
        if by_mask:
            legend(figure, {v: Line2D([], [], color=colours[v], marker=markers[v], linestyle="") for v in models})
        return figure

    if tasks:
        gaps = " A mask whose hosts are never attacked in test is left out." if by_mask else ""
        yield Plot("scores", title, draw, OVER_SEEDS + gaps)


def _label_delay(_: StudyRecord, runs: pd.DataFrame, palette: Palette) -> Iterator[Plot]:
    columns = {f"{task}_ap": f"{task.capitalize()} AP" for task in _tasks(runs)}
    shrinks = "edge_coverage" in runs and runs["edge_coverage"].min() < 1
    delay = "factor.label_delay"

    def draw() -> Figure:
        figure, axes = panels(1, len(columns) + shrinks, 3.3)
        for ax, (metric, name) in zip(axes[0], columns.items(), strict=False):
            _model_lines(ax, runs, delay, metric, palette)
            ax.set_ylabel(name)
            ax.set_ylim(bottom=-0.03 * ax.get_ylim()[1])
        if shrinks:
            sns.barplot(
                runs, x=delay, y="edge_coverage", order=_ascending(runs[delay]), color="#C9CED6", ax=axes[0, -1]
            )
            axes[0, -1].set(ylabel="Edge coverage", ylim=(0, 1))
        for ax in axes[0]:
            ax.set_xlabel("Label delay in windows")
        legend(figure, {model: palette.handle(model) for model in runs["model"].unique()})
        return figure

    if columns:
        coverage = " Coverage is the share of attacked edges that are candidates." if shrinks else ""
        yield Plot("curves", "AP when past attack labels arrive late", draw, OVER_SEEDS + coverage)


def _efficiency(_: StudyRecord, runs: pd.DataFrame, palette: Palette) -> Iterator[Plot]:
    """The counterparts of the paper's figures 7 and 8."""
    order = [model for model in palette.colours if model in set(runs["model"])]

    def draw(metrics: list[str]) -> Figure:
        figure, axes = panels(1, len(metrics), 0.9 + 0.28 * runs["model"].nunique(), sharey=True)
        for ax, metric in zip(axes[0], metrics, strict=True):
            style = {"palette": palette.colours, "saturation": 1, "errorbar": None, "legend": False}
            sns.barplot(runs, x=metric, y="model", hue="model", order=order, ax=ax, **style)
            for bars in ax.containers:
                ax.bar_label(bars, fmt=_cost, padding=3)
            ax.set(xlabel=EFFICIENCY_METRICS[metric], ylabel="")
            ax.margins(x=0.4)
            ax.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
            if metric == "parameters":
                ax.xaxis.set_major_formatter(EngFormatter(sep=""))
        return figure

    measured = [metric for metric in EFFICIENCY_METRICS if metric in runs]
    for name, title in (("time", "Time and size"), ("memory", "Peak memory")):
        if metrics := [metric for metric in measured if ("memory" in metric) == (name == "memory")]:
            yield Plot(
                name, title, partial(draw, metrics), "Means over seeds. A model without epochs counts its fit as one."
            )


def _cost(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}" if value >= 0.001 else "<0.001"


_PLOTTERS: dict[str, Callable[[StudyRecord, pd.DataFrame, Palette], Iterator[Plot]]] = {
    "sensitivity": _sensitivity,
    "tune": _tuning,
    "cross-host": partial(_transfer, "Scores on hosts that were hidden in training"),
    "cross-scenario": partial(_transfer, "Scores on another scenario than the one trained on"),
    "label-delay": _label_delay,
    "efficiency": _efficiency,
}
