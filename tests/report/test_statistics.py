from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score, precision_recall_curve

from benchmark.datasets.errors import UserError
from benchmark.metrics import average_precision
from benchmark.ranking import Ranking, Tally
from benchmark.report.board_figures import precision_recall
from benchmark.report.bootstrap import LEVELS, Blocks, coarsened, condensed
from benchmark.report.statistics import holm, judge, judge_rankings
from benchmark.score_sheet import ScoreSheet
from benchmark.splits import count_episodes
from tools.simulate_verdicts import World, any_called_different, first_beats_second, judgements, simulate


def scored_windows(seed, episodes=6, items=30, skill=1.5):
    """Labels and scores by window. Every tenth window holds attacks."""
    rng = np.random.default_rng(seed)
    labels = np.zeros((10 * episodes, items), bool)
    labels[5::10, : items // 6] = True
    return labels, (rng.normal(size=labels.shape) + skill * labels).astype(np.float32)


def ranking_of(labels, scores):
    return Ranking.of([Tally.of(row[truth], row[~truth]) for truth, row in zip(labels, scores, strict=True)])


def sheet_of(seed, **options):
    labels, scores = scored_windows(seed, **options)
    return ScoreSheet(np.arange(len(labels)), 300, np.array([]), {"edge": ranking_of(labels, scores)}, {}, {}, {})


def test_holm_matches_a_worked_example():
    assert holm([0.01, 0.04, 0.03, 0.005, 0.9]) == pytest.approx([0.04, 0.09, 0.09, 0.025, 0.9])


def test_a_draw_is_the_ap_of_the_repeated_windows():
    labels, scores = scored_windows(0)
    blocks = Blocks.of(sheet_of(0), "edge")
    resampled = blocks.resampled_ap(ranking_of(labels, scores))
    for draw in range(5):
        weights = np.repeat(blocks.draws[draw] @ blocks.members, labels.shape[1])
        expected = average_precision_score(labels.ravel(), scores.ravel(), sample_weight=weights)
        # Copies of one item are tied, and scikit-learn scores a tie at its end.
        assert resampled[draw] == pytest.approx(expected, abs=0.02 if draw else 1e-9)
    assert resampled[1:].std() > 0.02


@settings(max_examples=50)
@given(st.sets(st.integers(0, 99), min_size=1, max_size=25))
def test_each_window_lies_in_one_block_and_no_episode_is_cut(attacks):
    clock = np.arange(100)
    attacked = np.isin(clock, list(attacks))
    blocks = Blocks.around_episodes(clock, attacked, attacked.astype(int))
    members = blocks.members.toarray().astype(bool)
    assert (members.sum(0) == 1).all()
    assert [count_episodes(clock[row & attacked]) for row in members] == [1] * count_episodes(clock[attacked])


def test_onsets_inside_one_long_episode_count_once():
    clock = np.arange(100)
    assert len(Blocks.around_episodes(clock, (clock < 60) | (clock == 90), (clock < 60) & (clock % 10 == 0))) == 1


@pytest.mark.parametrize("skill", [0, 1, 4])
def test_coarsening_keeps_the_counts_and_nearly_the_ap(skill):
    ranking = ranking_of(*scored_windows(1, items=1200, skill=skill))
    coarse = coarsened(ranking)
    assert len(coarse.levels) <= LEVELS < len(ranking.levels)
    assert (coarse.positives.sum(1) == ranking.positives.sum(1)).all()
    assert (coarse.negatives.sum(1) == ranking.negatives.sum(1)).all()
    assert average_precision(*coarse.pooled()) == pytest.approx(average_precision(*ranking.pooled()), rel=0.01)


def test_the_curve_is_scikit_learns():
    labels, scores = scored_windows(2)
    precision, recall, _ = precision_recall_curve(labels.ravel(), scores.ravel())
    expected = [precision[np.isclose(recall, level)].max() for level in np.arange(1, 31) / 30]
    assert precision_recall(ranking_of(labels, scores))[1][1:] == pytest.approx(expected)


def test_condensing_changes_no_verdict():
    sheets = {name: [sheet_of(seed, skill=skill) for seed in (0, 1)] for name, skill in (("a", 1), ("b", 2))}
    assert judge({name: list(map(condensed, seeds)) for name, seeds in sheets.items()}, "edge") == judge(sheets, "edge")


@pytest.mark.parametrize(
    ("episodes", "seeds", "verdict", "opposite"),
    [
        (4, 3, "not enough data", "not enough data"),
        (5, 3, "better", "worse"),
        (5, 1, "ahead on one seed", "behind on one seed"),
    ],
)
def test_a_huge_gap_needs_five_episodes_and_two_seeds(episodes, seeds, verdict, opposite):
    skills = {"weak": 0, "strong": 6}
    judgement = judge(
        {n: [sheet_of(i, episodes=episodes, skill=s) for i in range(seeds)] for n, s in skills.items()}, "edge"
    )
    assert judgement.leader == "strong"
    assert judgement.comparisons["strong", "weak"].verdict == verdict
    assert judgement.comparisons["weak", "strong"].verdict == opposite
    assert bool(judgement.intervals) == (episodes >= 5)


@pytest.mark.parametrize("skill", [1, 50])
def test_identical_models_are_not_told_apart(skill):
    judgement = judge({name: [sheet_of(0, skill=skill)] * 2 for name in "ab"}, "edge")
    assert judgement.comparisons["a", "b"].p == 1
    assert judgement.intervals["a"][0] <= judgement.mean("a") <= judgement.intervals["a"][1]


def test_a_split_without_attacks_has_no_judgement():
    assert judge({"a": [condensed(sheet_of(0, items=5))]}, "edge") is None


def test_runs_on_other_windows_are_refused():
    with pytest.raises(UserError, match="different windows"):
        judge({"a": [sheet_of(0)], "b": [sheet_of(0, episodes=7)]}, "edge")


def test_holm_covers_all_pairs_unless_a_reference_is_fixed():
    rankings, blocks = simulate(World(models=5, gap=1), np.random.default_rng(0))
    for reference, pairs in ((None, 10), ("0", 4)):
        tests = judge_rankings(rankings, blocks, reference).comparisons.values()
        assert min(test.p_holm for test in tests) == pytest.approx(pairs * min(test.p for test in tests))
        assert all((test.interval[0] < 0 < test.interval[1]) == (test.p > 0.05) for test in tests)


@pytest.mark.parametrize(
    "world",
    [World(5, 3), World(10, 3, size_spread=1.6, episode_luck=0.6), World(20, 3, episode_luck=0.1, seed_luck=0.4)],
    ids=["few episodes", "uneven episodes", "noisy seeds"],
)
def test_equal_models_are_seldom_called_different(world):
    assert any_called_different(judgements(world, 150)) <= 0.05


def test_a_real_gap_is_found():
    world = World(10, 2, gap=1.4)
    assert first_beats_second(judgements(world, 40)) >= 0.8
    assert first_beats_second(judgements(replace(world, gap=-1.4), 40)) == 0
