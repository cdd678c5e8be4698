"""Events, to per-window tables on disk, in two passes whose memory does not grow with the log."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from benchmark.datasets import store
from benchmark.datasets.dataset import Reading
from benchmark.datasets.encoding import Encoder
from benchmark.datasets.errors import UserError
from benchmark.datasets.prefetch import mapped, prefetched
from benchmark.datasets.source import Source
from benchmark.datasets.span import Span
from benchmark.datasets.tables import Tables, Tabulator
from benchmark.datasets.tally import Spill

_BYTES_WORTH_A_NOTICE = 100_000_000


def build(name: str, source: Source, folder: Path) -> None:
    """Read the source's events, and write what `store.read` opens into the empty folder."""
    encoder = Encoder(source.layout(), source.settings.window)
    span = Span(source.settings.window, *source.period())
    with _progress(name, source) as progress, tempfile.TemporaryFile(dir=folder) as file:
        spill = Spill(file)
        reading = _count_events(name, source, encoder, span, spill, progress)
        clock, captures = span.windows(spill.windows(), encoder.layout.capture_gap)
        tabulator = Tabulator(encoder, clock)
        task = progress.add_task("Building graphs", total=len(clock))

        def tables() -> Iterator[Tables]:
            for part in mapped(tabulator.tables, spill):
                yield part
                progress.update(task, completed=int(part.edge_windows[-1]) + 1)

        store.write(folder, tabulator.roster, clock, captures, tables(), reading, source.notes, source.spellings)


def _count_events(name: str, source: Source, encoder: Encoder, span: Span, spill: Spill, progress: Progress) -> Reading:
    task = progress.add_task(f"Reading {name}", total=sum(file.size for file in source.files) or None)
    events = attack_events = outside = 0
    labelled = set()
    for batch in prefetched(source.events()):
        if batch.is_empty():
            continue
        if missing := [column for column in encoder.layout.columns if column not in batch]:
            raise UserError(f"The events of {name!r} lack the column {missing[0]!r}. They have: {batch.columns}.")
        labelled.add("attack" in batch)
        if len(labelled) > 1:
            raise UserError("Only a part of the log has labels. Label all of its files, or read them apart.")
        kept = span.keep(batch)
        events, outside = events + len(kept), outside + len(batch) - len(kept)
        if len(kept):
            attack_events += int(kept["attack"].sum()) if "attack" in kept else 0
            spill.add(encoder.tally(kept))
        progress.update(task, completed=sum(file.done for file in source.files))
    span.check_not_empty(source.data if isinstance(source.data, Path) else "The DataFrame")
    skipped = {**source.skipped, "outside the period": outside + source.skipped["outside the period"]}
    skipped = {reason: int(rows) for reason, rows in sorted(skipped.items()) if rows}
    return Reading(
        events - source.derived_events, attack_events, True in labelled, skipped, int(source.unmatched_labels)
    )


def _progress(name: str, source: Source) -> Progress:
    console = Console(stderr=True)
    size = sum(file.size for file in source.files)
    if not console.is_terminal and size >= _BYTES_WORTH_A_NOTICE:
        console.print(f"Reading {name} ({size / 1e6:,.0f} MB) into the cache.", markup=False, highlight=False)
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn(), TimeRemainingColumn()
    return Progress(*columns, console=console, transient=True, disable=not console.is_terminal, redirect_stdout=False)
