"""The parts of a report, before they take a file format."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean, stdev
from typing import Self

from matplotlib.figure import Figure

from benchmark.report.wording import UNDEFINED, number


@dataclass(frozen=True)
class Cell:
    text: str
    numbers: Mapping[str, float] = field(default_factory=dict)
    """What CSV holds in place of the text: a column for each, named by the heading and this suffix."""
    bold: bool = False
    model: str | None = None
    """The model whose colour stands beside the text."""

    @classmethod
    def of(cls, value: float | None, pattern: str | None = None) -> Self:
        if value is None:
            return cls(UNDEFINED)
        return cls(pattern.format(value) if pattern else number(value), {"": value})

    @classmethod
    def parsed(cls, text: str, model: str | None = None) -> Self:
        """From a study's table, where a number or a mean ± its deviation is already text."""
        match = re.fullmatch(r"([+-]?\d[\d,]*\.?\d*(?:e[+-]\d+)?)(?: ± (\d[\d,]*\.?\d*))?", text)
        parts = zip(("", " sd"), match.groups() if match and not model else (), strict=False)
        return cls(text, {suffix: float(part.replace(",", "")) for suffix, part in parts if part}, model=model)

    @classmethod
    def over_seeds(cls, values: Sequence[float]) -> Self:
        """The mean, and the standard deviation where the seeds differ."""
        if len(set(values)) < 2:
            return cls.of(values[0] if values else None)
        mean, deviation = fmean(values), stdev(values)
        return cls(f"{number(mean)} ± {number(deviation, mean)}", {"": mean, " sd": deviation})

    @classmethod
    def interval(cls, bounds: tuple[float, float] | None) -> Self:
        if bounds is None:
            return cls(UNDEFINED)
        low, high = (number(bound, max(map(abs, bounds))) for bound in bounds)
        return cls(f"{low} to {high}", {" low": bounds[0], " high": bounds[1]})


@dataclass(frozen=True)
class Table:
    name: str
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    note: str = ""
    folded: bool = False
    """Whether the page shows only its title until it is opened."""

    def aligns_right(self, column: int) -> bool:
        """Counts do. Scores all start with one digit, so at the left their decimal points line up."""
        numbers = [row[column].text for row in self.rows if row[column].numbers]
        return bool(numbers) and not any("." in text for text in numbers)

    def without_undefined_columns(self) -> Self:
        kept = [i for i in range(len(self.header)) if any(row[i].text != UNDEFINED for row in self.rows)]
        return replace(self, header=[self.header[i] for i in kept], rows=[[row[i] for i in kept] for row in self.rows])


@dataclass(frozen=True)
class Plot:
    name: str
    title: str
    draw: Callable[[], Figure]
    note: str = ""


@dataclass(frozen=True)
class Section:
    title: str
    """Names the data. Every table and figure repeats it, with the marks, since each is also used alone."""
    marks: Sequence[str]
    parts: Sequence[str | Table | Plot]
    """A string is a paragraph."""
    cautions: Sequence[str] = ()
    experiments: Sequence[str] = ()
    """The ids of the MLflow experiments that its figures belong to."""


@dataclass(frozen=True)
class Chapter:
    title: str
    sections: Sequence[Section]
