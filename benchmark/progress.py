"""Progress on standard error: bars in a terminal, and a line for each run anywhere."""

from collections.abc import Sequence
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskID, TextColumn, TimeElapsedColumn, TimeRemainingColumn

from benchmark.planning import PlannedRun
from benchmark.results import RunResult


class RunProgress:
    """The overall bar weighs each run by its likely length. Early stopping can only shorten the time that bars show."""

    def __init__(self, runs: Sequence[PlannedRun], said: set[str]) -> None:
        self._console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)
        self._bars = Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            TextColumn("{task.fields[count]}"),
            TimeElapsedColumn(),
            TextColumn("left:"),
            TimeRemainingColumn(),
            console=self._console,
            transient=True,
            disable=not (runs and self._console.is_terminal),
            refresh_per_second=2,
            speed_estimate_period=24 * 3600,
        )
        self._runs, self._ended, self._said = len(runs), 0, said
        self._names_data = len({run.dataset.name for run in runs}) > 1
        self._overall = self._bars.add_task("all runs", total=sum(run.seconds for run in runs), count="")
        self._running: dict[PlannedRun, tuple[TaskID, float]] = {}

    def __enter__(self) -> Self:
        self._bars.start()
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        if not self._bars.disable:
            self._bars.stop()
        if failure is KeyboardInterrupt:
            self.say("Interrupted. The same command goes on from the last finished epoch.")

    def say(self, text: str) -> None:
        self._console.print(text)

    def say_once(self, text: str) -> None:
        if text not in self._said:
            self._said.add(text)
            self.say(text)

    def step(self, run: PlannedRun, epochs_done: float) -> None:
        epochs = run.spec.epochs
        bar, share = self._running.get(run) or (self._bars.add_task(self._label(run), total=epochs, count=""), 0)
        self._running[run] = bar, epochs_done / epochs
        self._bars.update(bar, completed=epochs_done, count=f"{int(epochs_done)}/{epochs} epochs")
        self._advance(run.seconds * (epochs_done / epochs - share))

    def ended(self, run: PlannedRun, result: RunResult) -> None:
        self._ended += 1
        bar, share = self._running.pop(run, (None, 0))
        if bar is not None:
            self._bars.remove_task(bar)
        self._advance(run.seconds * (1 - share))
        status = "pruned" if "pruned" in result.metrics else result.status
        outcome = f"failed: {result.error}" if result.error else f"{status}, {result.metrics['seconds']:.1f} s"
        self.say(f"[{self._ended}/{self._runs}] {self._label(run)}: {outcome}")

    def _advance(self, seconds: float) -> None:
        self._bars.update(self._overall, advance=seconds, count=f"{self._ended}/{self._runs} runs")

    def _label(self, run: PlannedRun) -> str:
        return run.spec.label + (f" on {run.dataset.name}" if self._names_data else "")
