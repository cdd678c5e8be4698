"""Progress on standard error: bars in a terminal, and a line for each run anywhere."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn, TimeRemainingColumn

from benchmark.results import RunResult
from benchmark.specs import RunSpec


class RunProgress:
    def __init__(self, runs: int) -> None:
        self._console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)
        self._bars = Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            TextColumn("{task.completed:.0f}/{task.total} {task.fields[unit]}"),
            TimeElapsedColumn(),
            TextColumn("left:"),
            TimeRemainingColumn(),
            console=self._console,
            transient=True,
            disable=not self._console.is_terminal,
            refresh_per_second=2,
            speed_estimate_period=24 * 3600,
        )
        self._runs, self._ended = runs, 0
        self._overall = self._bars.add_task("all runs", total=runs, unit="runs")

    def __enter__(self) -> Self:
        self._bars.start()
        return self

    def __exit__(self, *_: object) -> None:
        if not self._bars.disable:
            self._bars.stop()

    def say(self, text: str) -> None:
        self._console.print(text)

    @contextmanager
    def running(self, spec: RunSpec) -> Iterator[Callable[[float], None]]:
        """A bar for one run. Early stopping can only shorten the time that it shows."""
        bar = self._bars.add_task(f"{spec.variant} seed {spec.seed}", total=spec.epochs, unit="epochs")

        def on_step(epochs_done: float) -> None:
            if not self._bars.disable:
                self._bars.update(bar, completed=epochs_done)
                self._bars.update(self._overall, completed=self._ended + epochs_done / spec.epochs)

        try:
            yield on_step
        finally:
            self._bars.remove_task(bar)

    def ended(self, result: RunResult) -> None:
        self._ended += 1
        self._bars.update(self._overall, completed=self._ended)
        outcome = f"failed: {result.error}" if result.error else f"{result.status}, {result.metrics['seconds']:.1f} s"
        self.say(f"[{self._ended}/{self._runs}] {result.spec.variant} seed {result.spec.seed}: {outcome}")
