"""A board's verdicts, as data and in plain words."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Self

from benchmark.metrics import VIEWS
from benchmark.report.boards import Board
from benchmark.report.statistics import Comparison, Judgement, judge
from benchmark.report.wording import TASKS, VIEW_NAMES, listed, number
from benchmark.score_sheet import ScoreSheet
from benchmark.splits import EPISODES_FOR_A_VERDICT


@dataclass(frozen=True, eq=False)
class Standings:
    board: Board
    judgements: dict[str, Judgement]
    """By view, for those with positives."""

    @classmethod
    def of(cls, board: Board, sheets: Mapping[str, Sequence[ScoreSheet]]) -> Self:
        return cls(board, {view: judgement for view in VIEWS if (judgement := judge(sheets, view))})

    @property
    def tasks(self) -> list[str]:
        return [task for task in TASKS if task in self.judgements]

    def best_floor(self, view: str) -> str | None:
        return next((name for name in self.judgements[view].by_seed if name in self.board.floors), None)

    def against_floor(self, view: str, name: str) -> Comparison | None:
        return self.judgements[view].comparisons.get((name, self.best_floor(view) or name))

    def against_leader(self, view: str, name: str) -> Comparison | None:
        return self.judgements[view].comparisons.get((name, self.judgements[view].leader))

    def in_words(self, view: str) -> str:
        judgement = self.judgements[view]
        leader, *others = judgement.by_seed
        score = number(judgement.mean(leader))
        opening = f"The {VIEW_NAMES[view]} AP of {leader} is {score}."
        if others:
            opening = f"The highest {VIEW_NAMES[view]} AP, {score}, is that of {leader}."
        if judgement.episodes < EPISODES_FOR_A_VERDICT:
            return (
                f"Not enough data for a verdict: it takes {EPISODES_FOR_A_VERDICT} attack episodes, and the test split "
                f"has {judgement.episodes}. {opening}" + (" The order may be chance." if others else "")
            )
        if not others:
            return f"{opening} No other model has run with these settings."
        return " ".join([opening, *self._on_leader(view), *self._on_floor(view)])

    def _on_leader(self, view: str) -> list[str]:
        judgement = self.judgements[view]
        phrases = {
            "worse": "It is better than {}.",
            "behind on one seed": "It is ahead of {}, but one seed cannot show if that survives retraining.",
            "no clear difference": "It cannot be told apart from {}.",
        }
        sentences = []
        for verdict, phrase in phrases.items():
            names = [n for n in judgement.by_seed if (c := self.against_leader(view, n)) and c.verdict == verdict]
            if names:
                is_all = len(names) == len(judgement.by_seed) - 1 > 2
                everyone = "any other model" if verdict == "no clear difference" else "every other model"
                sentences.append(phrase.format(everyone if is_all else listed(names)))
        return sentences

    def _on_floor(self, view: str) -> list[str]:
        judgement, floor = self.judgements[view], self.best_floor(view)
        if floor is None:
            return ["No floor has run with these settings: add persistence and gbdt to see what a simple rule scores."]
        if floor == judgement.leader:
            return ["The leader is itself a floor."]
        verdicts = {name: c.verdict for name in judgement.by_seed if (c := self.against_floor(view, name))}
        if winners := [name for name, verdict in verdicts.items() if verdict == "better"]:
            return [f"The best floor, {floor}, is beaten by {listed(winners)}."]
        return [f"No model is shown to beat the best floor, {floor}."]

    def as_json(self) -> dict[str, Any]:
        board, parameters = self.board, self.board.any.parameters
        return {
            "title": board.title,
            **{name: parameters[name] for name in ("dataset", "protocol", "origin", "label_delay", "data_fingerprint")},
            "settings": board.settings,
            "tuned_by": board.tuned_by,
            "failed": board.failed,
            "runs": {name: [run.info.run_id for run in each.runs] for name, each in board.contenders.items()},
            "metrics": {f"{view}_ap": self._view_as_json(view) for view in self.judgements},
        }

    def _view_as_json(self, view: str) -> dict[str, Any]:
        judgement = self.judgements[view]
        return {
            "episodes": judgement.episodes,
            "effective_episodes": judgement.effective_episodes,
            "leader": judgement.leader,
            "best_floor": self.best_floor(view),
            "summary": self.in_words(view),
            "models": [
                {
                    "model": name,
                    "seeds": len(scores),
                    "mean": judgement.mean(name),
                    "interval": judgement.intervals.get(name),
                    "against_floor": (floor := self.against_floor(view, name)) and asdict(floor),
                    "against_leader": (leader := self.against_leader(view, name)) and asdict(leader),
                }
                for name, scores in judgement.by_seed.items()
            ],
        }
