"""Which runs may be ranked together.

A board holds what one `benchmark run` command could have given: the same data, protocol, candidates and label delay,
and one value for each setting among the models that have it. The winners of one tuning study form a board too.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from benchmark.report.runs import SCHEDULE, Contender


@dataclass(frozen=True, eq=False)
class Board:
    contenders: dict[str, Contender]
    """By model."""
    settings: dict[str, str]
    """The schedule, and the model settings that are not defaults."""
    tuned_by: str | None = None
    superseded: int = 0
    """Runs left out because the model's code has changed since."""
    failed: tuple[str, ...] = ()
    """The runs that would be on it, had they finished."""
    distinction: str = ""
    """What tells it from another board that would have the same title."""

    @property
    def any(self) -> Contender:
        return next(iter(self.contenders.values()))

    @property
    def floors(self) -> list[str]:
        return [name for name, contender in self.contenders.items() if contender.is_floor]

    @property
    def is_aside(self) -> bool:
        """Whether it is a by-product of a label-delay study."""
        return self._delay is not None and all(each.is_only_in("label-delay") for each in self.contenders.values())

    @property
    def title(self) -> str:
        details = [f"{name.removeprefix('model.')}={value}" for name, value in self.settings.items() if value != "None"]
        details += [f"label_delay={self._delay}"] if self._delay else []
        details += ["tuned"] if self.tuned_by else []
        return " · ".join(filter(None, [data_title(self.any), ", ".join(details), self.distinction]))

    @property
    def _delay(self) -> str | None:
        delay = self.any.parameters["label_delay"]
        return None if delay == "0" else delay


def data_title(contender: Contender) -> str:
    return f"{data_name(contender)} · {contender.parameters['protocol']}"


def data_name(contender: Contender) -> str:
    parameters = contender.parameters
    given = [f"{name}={value}" for name, value in sorted(parameters.items()) if name.startswith("dataset.")]
    return parameters["dataset"] + (f" ({', '.join(given).replace('dataset.', '')})" if given else "")


def boards_of(contenders: Sequence[Contender], failed: Sequence[Contender] = ()) -> list[Board]:
    """`contenders` come newest first. Boards with default settings and the most models come first."""
    by_conditions = defaultdict(list)
    for contender in contenders:
        if contender.parameters["test"] == "True":
            by_conditions[contender.tags["conditions"], contender.parameters["candidate_fingerprint"]].append(contender)
    boards = [board for alike in by_conditions.values() for board in _widest([*_by_settings(alike), *_tuned(alike)])]
    boards.sort(key=lambda b: (b.is_aside, len(b.settings.keys() - SCHEDULE) + bool(b.tuned_by), -len(b.contenders)))
    boards = [replace(board, failed=tuple(_failures(board, failed))) for board in boards]
    titles = Counter(board.title for board in boards)
    return [replace(board, distinction=_distinction(board)) if titles[board.title] > 1 else board for board in boards]


def _by_settings(contenders: list[Contender]) -> Iterator[Board]:
    # A study's variants are compared in the study. They join a board that a user's own runs ask for.
    founders = [c for c in contenders if not (c.changed and (c.tuned_by or c.is_only_in("sensitivity", "ablation")))]
    schedules = [schedule for c in founders if (schedule := _schedule(c))] or [{}]
    asked = [(_schedule(c) or schedule) | c.changed for c in founders for schedule in schedules]
    for settings in {tuple(sorted(each.items())): each for each in asked}.values():
        board = _newest_code([contender for contender in contenders if _fits(contender, settings)], settings)
        trained = any(_schedule(contender) for contender in board.contenders.values())
        yield replace(board, settings={k: v for k, v in settings.items() if trained or k not in SCHEDULE})


def _tuned(contenders: list[Contender]) -> Iterator[Board]:
    for study in dict.fromkeys(study for contender in contenders for study in sorted(contender.tuned_by)):
        winners = [contender for contender in contenders if study in contender.tuned_by]
        models = {winner.model for winner in winners}
        floors = [c for c in contenders if c.is_floor and not c.changed and not _schedule(c) and c.model not in models]
        yield replace(_newest_code(winners + floors, max(map(_schedule, winners), key=len)), tuned_by=study)


def _schedule(contender: Contender) -> dict[str, str]:
    return {name: contender.settings[name] for name in SCHEDULE if name in contender.settings}


def _fits(contender: Contender, settings: dict[str, str]) -> bool:
    own = contender.settings
    is_asked_for = (contender.changed | _schedule(contender)).keys() <= settings.keys()
    return is_asked_for and all(own.get(name, value) == value for name, value in settings.items())


def _newest_code(contenders: list[Contender], settings: dict[str, str]) -> Board:
    newest: dict[str, Contender] = {}
    for contender in contenders:
        newest.setdefault(contender.model, contender)
    superseded = sum(len(contender.runs) for contender in contenders if newest[contender.model] is not contender)
    return Board(newest, settings, superseded=superseded)


def _widest(boards: list[Board]) -> list[Board]:
    """Without those whose every contender is on one other board."""
    kept: list[Board] = []
    for board in sorted(boards, key=lambda board: (-len(board.contenders), len(board.settings))):
        members = set(board.contenders.values())
        if board.tuned_by or not any(members <= set(other.contenders.values()) for other in kept):
            kept.append(board)
    return kept


def _failures(board: Board, failed: Sequence[Contender]) -> Iterator[str]:
    for each in failed:
        fits = board.tuned_by in each.tuned_by if board.tuned_by else _fits(each, _schedule(each) | board.settings)
        if fits and each.tags["conditions"] == board.any.tags["conditions"]:
            yield from (f"{each.model} seed {run.data.params['seed']}" for run in each.runs)


def _distinction(board: Board) -> str:
    data = f"data {board.any.parameters['data_fingerprint'][:8]}, conditions {board.any.tags['conditions'][:8]}"
    return f"{data}, {board.tuned_by}" if board.tuned_by else data
