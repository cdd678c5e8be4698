"""The checks that every model must pass, built in or not. Each failure says how to mend it."""

import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields
from typing import Any, get_args

import numpy as np
import torch
from safetensors.torch import load, save

from benchmark.models.model import Between, Model
from benchmark.models.neural import NeuralModel
from benchmark.models.past import Candidates, Past, Scores
from benchmark.models.snapshot import Snapshot
from benchmark.problem import Problem
from benchmark.toy import Shape, toy_dataset
from benchmark.training import make_optimizer, train_epoch

WINDOWS = 20
TOLERANCE = 1e-4


class Nonconforming(AssertionError):
    pass


@dataclass(frozen=True)
class Outcome:
    check: str
    problem: str | None = None
    cure: str | None = None


class _Subject:
    """A model class on one kind of graph. Every check gets fresh samples, which an earlier one cannot have spoiled."""

    def __init__(self, plugin: type[Model], settings: dict[str, Any], shape: Shape) -> None:
        self.plugin, self.settings, self.shape = plugin, settings, shape
        self._fitted: Model | None = None

    def problem(self, **size: int) -> Problem:
        return Problem(toy_dataset(self.shape, windows=WINDOWS, **size))

    def new(self, seed: int = 0, **settings: Any) -> Model:
        torch.manual_seed(seed)
        return self.plugin(self.problem().roster.schema, self.plugin.Settings.parse(self.settings | settings))

    def fit(self, model: Model, problem: Problem | None = None) -> Model:
        problem, history = problem or self.problem(), model.settings.history
        if isinstance(model, NeuralModel):
            train_epoch(model, make_optimizer(model), problem, model.tasks, seed=0, epoch=0)
        else:
            model.fit(problem.examples("train", history), problem.examples("validation", history))
        return model

    @property
    def fitted(self) -> Model:
        self._fitted = self._fitted or self.fit(self.new())
        return self._fitted

    def sample(self, target: int = WINDOWS - 1, problem: Problem | None = None) -> tuple[Past, Candidates]:
        problem = problem or self.problem()
        return problem.past(target, self.fitted.settings.history), problem.candidates(target)


def check_model(plugin: type[Model], settings: dict[str, Any] | None = None) -> Iterator[Outcome]:
    """Each check on each kind of graph. A check stops at the first graph that fails it."""
    subjects = [_Subject(plugin, settings or {}, shape) for shape in get_args(Shape)]
    for check in CHECKS:
        name = check.__name__.strip("_").replace("_", " ")
        for subject in subjects:
            try:
                check(subject)
            except Exception as error:
                yield Outcome(name, f"On a graph of {subject.shape}: {_describe(error, plugin)}", check.__doc__)
                break
        else:
            yield Outcome(name)


def _shapes(subject: _Subject) -> None:
    """Return one finite logit for each host and each candidate. Size layers from the schema, not from a graph."""
    _require_valid_scores(subject.fitted, *subject.sample())


def _empty_snapshots(subject: _Subject) -> None:
    """Windows can be empty: do not divide by a count of edges, or take the maximum or mean of none."""
    for target in (0, 4):
        _require_valid_scores(subject.fitted, *subject.sample(target))


def _isolated_nodes(subject: _Subject) -> None:
    """Most nodes have no incoming edge: clamp degrees to 1, and give DGL layers allow_zero_in_degree=True."""
    _require_valid_scores(subject.fitted, *subject.sample(problem=subject.problem(edges=3)))


def _no_candidates(subject: _Subject) -> None:
    """A quiet stretch can leave no candidates: return an empty tensor of edge scores."""
    past, candidates = subject.sample()
    _require_valid_scores(subject.fitted, past, _some(candidates, torch.arange(0)))


def _other_networks(subject: _Subject) -> None:
    """Weights must fit any number of hosts: learn from features, and keep nothing for each host."""
    _require_valid_scores(subject.fitted, *subject.sample(problem=subject.problem(hosts=23)))


def _any_history_length(subject: _Subject) -> None:
    """Take the number of snapshots from `settings.history` or from the input; do not assume six."""
    for history in (1, 9):
        model, problem = subject.new(history=history), subject.problem()
        if not isinstance(model, NeuralModel):
            subject.fit(model)
        _require_valid_scores(model, problem.past(WINDOWS - 1, history), problem.candidates(WINDOWS - 1))


def _gradients(subject: _Subject) -> None:
    """Remove layers that are never used, and look for `.detach()`, `.data` or a Parameter made in the forward pass."""
    model, problem = subject.new(), subject.problem()
    if not isinstance(model, NeuralModel):
        return
    for target in range(WINDOWS - 4, WINDOWS):
        past, candidates, labels = problem.example(target, model.settings.history)
        model.loss(model(past, candidates), labels, ("node", "edge")).backward()
    gradients = {name: each.grad for name, each in model.named_parameters() if each.requires_grad}
    if without := [name for name, gradient in gradients.items() if gradient is None]:
        raise Nonconforming(f"no gradient reaches {', '.join(without)}.")
    if broken := [
        name for name, gradient in gradients.items() if gradient is not None and not gradient.isfinite().all()
    ]:
        raise Nonconforming(f"the gradient of {', '.join(broken)} is not finite.")


def _repeatability(subject: _Subject) -> None:
    """Draw random numbers from torch, which the runner seeds, and none while scoring."""
    again = subject.fit(subject.new())
    _require_equal(subject.fitted.score(*subject.sample()), again.score(*subject.sample()), "with the same seed")


def _save_and_load(subject: _Subject) -> None:
    """Keep all that is learned in parameters and buffers, or return it as tensors from `weights`."""
    loaded = subject.new(seed=1)
    loaded.load_weights(load(save(subject.fitted.weights())))
    _require_equal(
        subject.fitted.score(*subject.sample()), loaded.score(*subject.sample()), "after loading the weights"
    )


def _no_state_between_samples(subject: _Subject) -> None:
    """Assign nothing to `self` while scoring: start each sample from the learned weights alone."""
    model, problem = subject.fitted, subject.problem()
    samples = [subject.sample(target, problem) for target in range(WINDOWS - 3, WINDOWS)]
    backwards = [model.score(*sample) for sample in reversed(samples)]
    for alone, in_order in zip(reversed(backwards), model.score_many(samples), strict=True):
        _require_equal(alone, in_order, "when samples come in another order")


def _independent_candidates(subject: _Subject) -> None:
    """Score each candidate by itself. Training sees samples of them, so normalising across them leaks the labels."""
    past, candidates = subject.sample()
    rows = torch.arange(len(candidates)).flip(0)[::3]
    together = subject.fitted.score(past, candidates)
    apart = subject.fitted.score(past, _some(candidates, rows))
    _require_equal(
        Scores(together.hosts, together.edges[rows.to(together.edges.device)]), apart, "among fewer candidates"
    )


def _input_unchanged(subject: _Subject) -> None:
    """Samples share their snapshots: use `x = x + 1` and not `x += 1`, or clone first."""
    used, untouched = subject.problem(), subject.problem()
    samples = [subject.sample(target, used) for target in range(WINDOWS)]
    subject.fit(subject.new(), used).score(*samples[-1])
    for target, (past, candidates) in enumerate(samples):
        clean_past, clean_candidates = subject.sample(target, untouched)
        inputs: list[Snapshot | Candidates] = [*past.snapshots, candidates]
        for given, clean in zip(inputs, (*clean_past.snapshots, clean_candidates), strict=True):
            for name in (field.name for field in fields(given) if field.name != "roster"):
                if not torch.equal(getattr(given, name), getattr(clean, name)):
                    raise Nonconforming(f"it changed {type(given).__name__}.{name}.")


def _search_space(subject: _Subject) -> None:
    """Name only fields of the model's Settings in `search_space`, with values that they accept."""
    for name, space in subject.plugin.search_space.items():
        for value in (space.low, space.high) if isinstance(space, Between) else space:
            subject.plugin.Settings.parse({name: value})


CHECKS: tuple[Callable[[_Subject], None], ...] = (
    _shapes,
    _empty_snapshots,
    _isolated_nodes,
    _no_candidates,
    _other_networks,
    _any_history_length,
    _gradients,
    _repeatability,
    _save_and_load,
    _no_state_between_samples,
    _independent_candidates,
    _input_unchanged,
    _search_space,
)


def _some(candidates: Candidates, rows: torch.Tensor) -> Candidates:
    return Candidates(candidates.source[rows], candidates.destination[rows], candidates.relation[rows])


def _require_valid_scores(model: Model, past: Past, candidates: Candidates) -> None:
    scores = model.score(past, candidates)
    for name, values, count in (("host", scores.hosts, past.roster.hosts), ("edge", scores.edges, len(candidates))):
        if tuple(values.shape) != (count,):
            raise Nonconforming(f"the {name} scores have the shape {tuple(values.shape)}, and not ({count},).")
        if not values.isfinite().all():
            raise Nonconforming(f"some {name} scores are not finite.")


def _require_equal(first: Scores, second: Scores, when: str) -> None:
    one, other = (torch.cat(list(scores)).detach().numpy() for scores in (first, second))
    if not np.allclose(one, other, rtol=TOLERANCE, atol=TOLERANCE / 10):
        raise Nonconforming(f"scores differ by up to {np.abs(one - other).max():.2g} {when}.")


def _describe(error: Exception, plugin: type[Model]) -> str:
    """The error, with the last line of the plugin's own code that led to it."""
    if isinstance(error, Nonconforming):
        return str(error)
    own = [
        f" (line {line} of {frame.f_code.co_filename})"
        for frame, line in traceback.walk_tb(error.__traceback__)
        if frame.f_globals.get("__name__") == plugin.__module__
    ]
    return f"{type(error).__name__}: {error}{''.join(own[-1:])}"
