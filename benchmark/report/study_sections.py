"""A study's section: its conclusion and tables, and its figures for each data set."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from benchmark.report import published
from benchmark.report.board_figures import intervals_note, scores_with_intervals
from benchmark.report.board_tables import TEST_HEADER, comparison_cells
from benchmark.report.boards import data_name
from benchmark.report.canvas import Palette
from benchmark.report.document import Cell, Plot, Section, Table
from benchmark.report.runs import Contender
from benchmark.report.statistics import judge
from benchmark.report.study_figures import study_plots
from benchmark.report.wording import TASKS
from benchmark.store import Store
from benchmark.study_records import EFFICIENCY_METRICS, Member, StudyRecord

if TYPE_CHECKING:
    from mlflow.entities import Run

FULL_MODEL = "full"
STUDY_NAMES = {
    "ablation": "Ablation",
    "sensitivity": "Sensitivity",
    "cross-host": "Cross-host",
    "cross-scenario": "Cross-scenario",
    "label-delay": "Label delay",
    "efficiency": "Efficiency",
    "tune": "Tuning",
}
"""In the report's order."""


def study_section(record: StudyRecord, runs: Mapping[str, "Run"], store: Store, palette: Palette) -> Section | None:
    """`runs` are the workspace's, by id. None if all of the study's have been deleted."""
    by_dataset = defaultdict(list)
    for member in record.members:
        if member.run_id in runs:
            by_dataset[member.dataset].append(member)
    if not by_dataset:
        return None
    samples = {dataset: Contender([runs[members[0].run_id]]) for dataset, members in by_dataset.items()}
    cautions = list(dict.fromkeys(note for sample in samples.values() for note in sample.notes))
    # A report gets passed on, and a path may name its author.
    parts: list[str | Table | Plot] = [
        text.replace(str(store.workspace), "WORKSPACE") for text in record.conclusion if text not in cautions
    ]
    for number, table in enumerate(record.tables, 1):
        rows = [[Cell.parsed(text, _model_in(text, palette)) for text in row] for row in table.rows]
        parts += [Table(f"table-{number}", table.title, table.header, rows)] if rows else []
    for dataset, members in by_dataset.items():
        own: list[Table | Plot] = list(study_plots(record, members, palette))
        for model in dict.fromkeys(member.model for member in members) if record.kind == "ablation" else ():
            own += _ablation(model, [member for member in members if member.model == model], runs, store, palette)
        own += _published(record.kind, samples[dataset])
        if len(by_dataset) > 1:
            own = [replace(part, name=f"{part.name}-{dataset}", title=f"{part.title}, {dataset}") for part in own]
        parts += own
    marks = sorted({mark for sample in samples.values() for mark in sample.marks})
    title = _title(record, list(samples.values()), [runs[m.run_id] for each in by_dataset.values() for m in each])
    return Section(title, marks, parts, cautions, [sample.experiment for sample in samples.values()])


def _title(record: StudyRecord, samples: Sequence[Contender], runs: Sequence["Run"]) -> str:
    sources = {f"{member.factors['source']} to " for member in record.members if "source" in member.factors}
    data = f"{''.join(sources)}{' and '.join(map(data_name, samples))} · {samples[0].parameters['protocol']}"
    runs = [] if record.kind == "efficiency" else runs
    epochs = {f"epochs={run.data.params['epochs']}" for run in runs if "epochs" in run.data.params}
    return " · ".join([f"{STUDY_NAMES.get(record.kind, record.kind)}: {data}", *sorted(epochs)])


def _model_in(text: str, palette: Palette) -> str | None:
    """The model that a cell names, alone or with its variant."""
    model = text.partition(" ")[0]
    return model if model in palette.colours else None


def _ablation(
    model: str, members: Sequence[Member], runs: Mapping[str, "Run"], store: Store, palette: Palette
) -> Iterator[Table | Plot]:
    variants = defaultdict(list)
    for member in members:
        variants[str(member.factors["variant"])].append(runs[member.run_id])
    sheets = {variant: Contender(seeds).sheets(store) for variant, seeds in variants.items()}
    judgements = {task: judgement for task in TASKS if (judgement := judge(sheets, task, FULL_MODEL))}
    if not judgements:
        return
    colours = dict.fromkeys(variants, palette.colours[model])
    yield Plot(
        "ap",
        f"AP of the variants of {model}",
        lambda: scores_with_intervals(judgements, colours),
        intervals_note(judgements),
    )
    rows = [
        [Cell(task), Cell(variant), *comparison_cells(judgement.comparisons[variant, FULL_MODEL])]
        for task, judgement in judgements.items()
        for variant in variants
        if (variant, FULL_MODEL) in judgement.comparisons
    ]
    if rows:
        note = "Differences in AP. Holm's correction covers the variants of one task."
        table = Table("tests", f"Each variant against the full {model}", ["Task", "Variant", *TEST_HEADER], rows, note)
        yield table.without_undefined_columns()


def _published(kind: str, ours: Contender) -> Iterator[Table]:
    if figures := published.published(ours, kind):
        is_cost = kind == "efficiency"
        columns = EFFICIENCY_METRICS if is_cost else {f"{task}_ap": f"{task.capitalize()} AP" for task in TASKS}
        rows = [
            [Cell(published.label(name, ours)), *(Cell.of(values.get(m), "{:,}" if is_cost else None) for m in columns)]
            for name, values in figures.items()
        ]
        note = published.caveat(ours) + (" They were measured on an RTX 3080 Ti." if is_cost else "")
        yield Table("published", "As published", ["Model", *columns.values()], rows, note)
