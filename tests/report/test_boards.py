"""Which runs are ranked together, on runs with the parameters and tags that tracking gives them."""

from types import SimpleNamespace

from benchmark.identity import identify
from benchmark.report.boards import boards_of
from benchmark.report.runs import contenders
from benchmark.specs import DataSpec, RunSpec
from benchmark.toy import toy_dataset

DATA, OTHER_DATA = toy_dataset(windows=12), toy_dataset(windows=12, seed=1)


def run(model, settings=None, dataset=DATA, tags=None, code="", **options):
    spec = RunSpec(DataSpec("toy"), model, settings or {}, **options)
    identity = identify(spec, dataset)
    parameters = {name: str(value) for name, value in identity.parameters.items()} | {"candidate_fingerprint": "c"}
    own = {"group": identity.group + code, "key": identity.key + code, "conditions": identity.conditions}
    own |= {"variant": spec.variant, "floor": str(model == "persistence").lower()}
    return SimpleNamespace(data=SimpleNamespace(params=parameters, tags=own | (tags or {})))


def ranked(*runs):
    """`runs` are newest first."""
    return {
        board.title: sorted(each.tags["variant"] for each in board.contenders.values())
        for board in boards_of(contenders(runs))
    }


def test_a_rule_joins_each_schedule_and_schedules_stay_apart():
    assert ranked(run("persistence"), run("ac-ode", epochs=2), run("tgat", epochs=2), run("tgat", epochs=5)) == {
        "toy · strict · epochs=2": ["ac-ode", "persistence", "tgat"],
        "toy · strict · epochs=5": ["persistence", "tgat"],
    }


def test_a_changed_setting_is_never_ranked_with_its_default():
    defaults = [run(model) for model in ("ac-ode", "tgat", "dysat")]
    assert ranked(*defaults, run("ac-ode", {"history": 3}), run("tgat", {"history": 3})) == {
        "toy · strict · epochs=100": ["ac-ode", "dysat", "tgat"],
        "toy · strict · epochs=100, history=3": ["ac-ode history=3", "tgat history=3"],
    }


def test_models_without_the_setting_join():
    boards = ranked(run("ac-ode", {"steps": 8}), run("tgat"), run("persistence"))
    assert boards == {"toy · strict · epochs=100, steps=8": ["ac-ode steps=8", "persistence", "tgat"]}


def test_data_and_label_delay_stay_apart_under_different_titles():
    boards = ranked(run("persistence"), run("persistence", dataset=OTHER_DATA), run("persistence", label_delay=6))
    assert list(boards.values()) == [["persistence"]] * 3


def test_studies_add_one_board_for_their_winners_and_none_for_their_cells():
    tuned = {"tuned": "tune-1", "study.tune-1": "role=winner"}
    boards = ranked(
        run("ac-ode"),
        run("persistence"),
        run("ac-ode", {"steps": 1}, tags={"study.ablation-1": "variant=no-ode"}),
        run("ac-ode", {"hidden": 16}, test=False),
        run("ac-ode", {"hidden": 32}, tags=tuned, seed=100),
        run("ac-ode", {"hidden": 32}, seed=0),
        run("tgat", {"hidden": 128}, tags=tuned, seed=100),
    )
    assert boards == {
        "toy · strict · epochs=100": ["ac-ode", "persistence"],
        "toy · strict · epochs=100, tuned": ["ac-ode hidden=32", "persistence", "tgat hidden=128"],
    }


def test_a_winner_that_a_later_study_reuses_stays_on_the_earlier_board():
    first = {"tuned": "tune-1", "study.tune-1": "role=winner"}
    both = first | {"tuned": "tune-2", "study.tune-2": "role=winner"}
    boards = boards_of(contenders([run("ac-ode", {"hidden": 32}, tags=both), run("tgat", {"hidden": 128}, tags=first)]))
    found = {board.tuned_by: sorted(board.contenders) for board in boards}
    assert found == {"tune-1": ["ac-ode", "tgat"], "tune-2": ["ac-ode"]}


def test_a_failed_seed_is_named_on_its_board_alone():
    finished = contenders([run("tgat", epochs=2), run("tgat", epochs=5)])
    boards = boards_of(
        finished, contenders([run("tgat", epochs=5, seed=1), run("dysat", dataset=OTHER_DATA, epochs=5)])
    )
    assert {board.settings["epochs"]: board.failed for board in boards} == {"2": (), "5": ("tgat seed 1",)}


def test_only_the_newest_run_of_a_seed_and_the_newest_code_count():
    newest = [run("tgat", seed=0), run("tgat", seed=1)]
    (board,) = boards_of(contenders([*newest, run("tgat", seed=0), run("tgat", seed=2, code="old")]))
    assert list(map(id, board.contenders["tgat"].runs)) == list(map(id, newest))
    assert board.superseded == 1
