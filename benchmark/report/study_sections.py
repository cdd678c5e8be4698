"""A study's section: its conclusion and tables, and its figures for each data set."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from benchmark.report import published
from benchmark.report.board_figures import intervals_note, scores_with_intervals
from benchmark.report.board_tables import TEST_HEADER, comparison_cells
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


def study_section(record: StudyRecord, runs: Mapping[str, "Run"], store: Store, palette: Palette) -> Section | None:
    """`runs` are the workspace's, by id. None if all of the study's have been deleted."""
    by_dataset = defaultdict(list)
    for member in record.members:
        if member.run_id in runs:
            by_dataset[member.dataset].append(member)
    if not by_dataset:
        return None
    parts: list[str | Table | Plot] = list(record.conclusion)
    for number, table in enumerate(record.tables, 1):
        rows = [[Cell.parsed(text, text if text in palette.colours else None) for text in row] for row in table.rows]
        parts += [Table(f"table-{number}", table.title, table.header, rows)] if rows else []
    samples = {dataset: Contender([runs[members[0].run_id]]) for dataset, members in by_dataset.items()}
    for dataset, members in by_dataset.items():
        own: list[Table | Plot] = list(study_plots(record, members, palette))
        own += _ablation(members, runs, store, palette) if record.kind == "ablation" else []
        own += _published(record.kind, samples[dataset])
        if len(by_dataset) > 1:
            own = [replace(part, name=f"{dataset}-{part.name}", title=f"{part.title}, {dataset}") for part in own]
        parts += own
    marks = sorted({mark for sample in samples.values() for mark in sample.marks})
    return Section(
        record.title[:1].upper() + record.title[1:],
        marks,
        parts,
        experiments=[sample.experiment for sample in samples.values()],
    )


def _ablation(
    members: Sequence[Member], runs: Mapping[str, "Run"], store: Store, palette: Palette
) -> Iterator[Table | Plot]:
    variants = defaultdict(list)
    for member in members:
        variants[str(member.factors["variant"])].append(runs[member.run_id])
    sheets = {variant: Contender(seeds).sheets(store) for variant, seeds in variants.items()}
    judgements = {task: judgement for task in TASKS if (judgement := judge(sheets, task, FULL_MODEL))}
    if not judgements:
        return
    colours = {str(member.factors["variant"]): palette.colours[member.model] for member in members}
    yield Plot(
        "ap", "AP of the variants", lambda: scores_with_intervals(judgements, colours), intervals_note(judgements)
    )
    rows = [
        [Cell(task), Cell(variant), *comparison_cells(judgement.comparisons[variant, FULL_MODEL])]
        for task, judgement in judgements.items()
        for variant in variants
        if (variant, FULL_MODEL) in judgement.comparisons
    ]
    if rows:
        note = "Differences in AP. Holm's correction covers the variants of one task."
        table = Table("tests", "Each variant against the full model", ["Task", "Variant", *TEST_HEADER], rows, note)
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
