"""How often the report's verdicts are wrong, and how often they find a real gap, on simulated scores.

python tools/simulate_verdicts.py [TRIALS]
"""

import sys
from dataclasses import dataclass, replace

import numpy as np
from scipy.signal import lfilter
from scipy.sparse import csr_array
from scipy.special import ndtr

from benchmark.metrics import average_precision
from benchmark.ranking import Ranking
from benchmark.report.bootstrap import Blocks
from benchmark.report.statistics import Judgement, judge_rankings

DRAWS = 100
"""Fewer than a report takes, which can only add false verdicts."""
STEPS = np.linspace(-1, 6, 29)
"""Scores are rounded to these, so that a window's negatives can be drawn as counts."""


@dataclass(frozen=True)
class World:
    """Models of equal skill, but for `gap`. Each effect is a standard deviation, in units of a negative's."""

    episodes: int = 10
    models: int = 11
    seeds: int = 3
    skill: float = 2.2
    """How far positives score above negatives."""
    gap: float = 0.0
    """What the first model has on top."""
    size_spread: float = 1.0
    """Of the logarithm of an episode's size. At 1.6 one of ten episodes often holds half of all positives."""
    episode_luck: float = 0.4
    """How much a model's skill changes from episode to episode."""
    seed_luck: float = 0.1
    rules: int = 0
    """How many of the models give the same scores for every seed."""


def simulate(world: World, rng: np.random.Generator) -> tuple[dict[str, list[Ranking]], Blocks]:
    """Each model's ranking for each seed, and the blocks of the test split."""
    sizes = np.ceil(rng.lognormal(1.6, world.size_spread, world.episodes)).astype(int)
    lengths, quiet = np.minimum(rng.geometric(0.4, world.episodes), 6), rng.integers(6, 12, world.episodes)
    starts, windows = np.cumsum(lengths + quiet) - lengths, int((lengths + quiet).sum())
    episode = np.repeat(np.arange(world.episodes), sizes)
    window = starts[episode] + rng.integers(lengths[episode])

    def effect(count: int, shared: float, by_model: float, by_seed: float) -> np.ndarray:
        is_seeded = (np.arange(world.models) < world.models - world.rules)[:, None, None]
        shapes = (count,), (world.models, 1, count), (world.models, world.seeds, count)
        common, own, seeded = (rng.normal(size=shape) for shape in shapes)
        return np.asarray(shared * common + by_model * own + by_seed * seeded * is_seeded)

    scores = world.skill + effect(1, 0, 0, world.seed_luck) + effect(len(episode), 0.7, 0.5, 0.1)
    scores += effect(world.episodes, 0.6, world.episode_luck, 0.05)[..., episode]
    scores[0] += world.gap
    # False alarms come in spells: each model's negatives drift, with a correlation of 0.8 from window to window.
    drift = lfilter([0.6], [1, -0.8], effect(windows, 0.2, 0.2, 0.02))
    negatives = np.zeros((world.models, world.seeds, windows, 2 * len(STEPS) + 3), np.int64)
    negatives[..., 1::2] = rng.poisson(100 * np.diff(ndtr(np.r_[-99, STEPS, 99] - drift[..., None])))
    negatives[world.models - world.rules :] = negatives[world.models - world.rules :, :1]
    levels = np.arange(len(STEPS) + 1, dtype=np.float32)

    def ranking(model: int, seed: int) -> Ranking:
        cells = window, np.searchsorted(STEPS, scores[model, seed])
        positives = csr_array((np.ones(len(window), np.int64), cells), shape=(windows, len(levels)))
        return Ranking(levels, positives, csr_array(negatives[model, seed]))

    rankings = {str(model): [ranking(model, seed) for seed in range(world.seeds)] for model in range(world.models)}
    per_window = np.bincount(window, minlength=windows)
    return rankings, Blocks.around_episodes(np.arange(windows), per_window > 0, per_window, DRAWS)


def judgements(world: World, trials: int) -> list[Judgement]:
    rng = np.random.default_rng(2027)
    return [judge_rankings(*simulate(world, rng)) for _ in range(trials)]


def true_ap(world: World) -> float:
    """A model's mean AP over very many episodes and seeds."""
    rng, long = np.random.default_rng(1), replace(world, episodes=2000, models=1, seeds=2, rules=0)
    return float(
        np.mean([average_precision(*seed.pooled()) for _ in range(30) for seed in simulate(long, rng)[0]["0"]])
    )


def any_called_different(judged: list[Judgement], verdict: str = "better") -> float:
    return float(np.mean([any(c.verdict == verdict for c in each.comparisons.values()) for each in judged]))


def first_beats_second(judged: list[Judgement]) -> float:
    return float(np.mean([each.comparisons["0", "1"].verdict == "better" for each in judged]))


def coverage(judged: list[Judgement], truth: float) -> float:
    return float(np.mean([low <= truth <= high for each in judged for low, high in each.intervals.values()]))


EQUAL = {
    "5 episodes": World(5),
    "10 episodes": World(10),
    "20 episodes": World(20),
    "40 episodes": World(40),
    "5 very uneven episodes": World(5, size_spread=1.6, episode_luck=0.6),
    "10 very uneven episodes": World(10, size_spread=1.6, episode_luck=0.6),
    "30 very uneven episodes": World(30, size_spread=1.6, episode_luck=0.6),
    "20 episodes, low AP": World(20, skill=0.8),
    "30 episodes, noisy seeds, 2 rules": World(30, size_spread=0.5, episode_luck=0.15, seed_luck=0.25, rules=2),
    "20 episodes, 2 seeds": World(20, seeds=2, seed_luck=0.2),
    "20 episodes, 1 seed, no seed noise": World(20, seeds=1, seed_luck=0),
}


def main(trials: int) -> None:
    print("| 11 equal models | true AP | any pair called different | one pair, before Holm | interval holds true AP |")
    for name, world in EQUAL.items():
        judged, truth = judgements(world, trials), true_ap(world)
        wrong = any_called_different(judged, "better" if world.seeds > 1 else "ahead on one seed")
        single = np.mean([(c.p or 0) < 0.05 for each in judged for c in each.comparisons.values()])
        print(f"| {name} | {truth:.2f} | {wrong:.1%} | {single:.1%} | {coverage(judged, truth):.0%} |", flush=True)
    print("\n| true AP | models | seeds | found with 5, 10, 20 and 40 episodes |")
    for gap in (0.7, 1.4):
        truths = f"{true_ap(World(gap=gap)):.2f} against {true_ap(World()):.2f}"
        for models, seeds in ((2, 3), (11, 3), (11, 10)):
            worlds = [World(episodes, models, seeds, gap=gap) for episodes in (5, 10, 20, 40)]
            found = " | ".join(f"{first_beats_second(judgements(world, trials // 4)):.0%}" for world in worlds)
            print(f"| {truths} | {models} | {seeds} | {found} |", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 400)
