import pytest

from benchmark.config import gather
from benchmark.datasets.errors import UserError
from benchmark.datasets.times import parse_moment

CONFIGS = {
    "a.yaml": "dataset:\n  name: lanl\n  window: 60\ndata: logs\n"
    "models: [ac-ode, gcn-gru]\nseeds: 2\nac-ode: {steps: 2}\n",
    "b.json": '\ufeff{"dataset": "lanl", "dataset.window": 60, "data": "logs", "models": "ac-ode, gcn-gru",\r\n'
    '\t"seeds": 2, "ac-ode.steps": 2}',
    "c.TOML": 'data = "logs"\nmodels = ["ac-ode", "gcn-gru"]\nseeds = 2\n'
    '[dataset]\nname = "lanl"\nwindow = 60\n[ac-ode]\nsteps = 2\n',
}


@pytest.mark.parametrize("name", CONFIGS)
def test_each_kind_of_config_file(name, tmp_path):
    (tmp_path / name).write_text(CONFIGS[name], "utf-8")
    runs = gather(tmp_path / name).runs()
    assert [(run.variant, run.seed) for run in runs] == [(v, s) for v in ("ac-ode steps=2", "gcn-gru") for s in (0, 1)]
    assert (runs[0].data.data, runs[0].data.parsed_settings().window) == (tmp_path / "logs", 60)


def test_flags_beat_set_which_beats_the_file(tmp_path):
    (tmp_path / "a.yaml").write_text("dataset: demo\nepochs: 1\nseeds: 1\nlabel_delay: 1\n")
    runs = gather(tmp_path / "a.yaml", ["epochs=2", "seeds=2"], models="random", epochs=3, seeds=None).runs()
    assert (runs[0].epochs, len(runs), runs[0].label_delay) == (3, 2, 1)


def test_a_shared_setting_reaches_the_models_that_have_it():
    request = gather(None, ["model.hidden=8", "tgat.hidden=16"], dataset="demo", models="tgat,gcn-gru,random", seeds=1)
    assert [run.variant for run in request.runs()] == ["tgat hidden=16", "gcn-gru hidden=8", "random"]


@pytest.mark.parametrize(("protocol", "seeds", "patience"), [("strict", 3, 10), ("paper", 10, None)])
def test_each_protocols_defaults(protocol, seeds, patience):
    runs = gather(dataset="demo", models="ac-ode", protocol=protocol).runs()
    assert (len(runs), runs[0].epochs, runs[0].patience) == (seeds, 100, patience)


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("models=acode", "Did you mean 'ac-ode'"),
        ("dataset=LANL", "Did you mean 'lanl'"),
        ("protocol=papr", "Did you mean 'paper'"),
        ("lable_delay=3", "Did you mean 'label_delay'"),
        ("label_delay=-1", "never"),
        ("history=3", "model.history"),
        ("model.hiden=3", "Did you mean 'model.hidden'"),
        ("acode.steps=3", "Did you mean 'ac-ode.steps'"),
        ("ac-ode.steps=many", "ac-ode.steps=many"),
        ("ac-ode.solver=eueler", "Did you mean 'euler'"),
        ("tgat.hiden=3", "Did you mean 'tgat.hidden'"),
        ("dataset.windw=3", "Did you mean 'dataset.window'"),
        ("seeds=0", "seeds=0"),
        ("epochs", "KEY=VALUE"),
    ],
)
def test_a_mistake_gets_the_nearest_valid_choice(assignment, message):
    with pytest.raises(UserError, match=message):
        gather(None, ["dataset=demo", "models=ac-ode", assignment]).runs()


@pytest.mark.parametrize("text", [None, "- a list", "dataset: [unclosed"])
def test_a_bad_config_file_is_named(text, tmp_path):
    if text:
        (tmp_path / "bad.yaml").write_text(text)
    with pytest.raises(UserError, match=r"bad\.yaml"):
        gather(tmp_path / "bad.yaml")


@pytest.mark.parametrize("written", ["2017-07-05", "2017-07-05 00:00:00", "2017-07-04T21:00:00-03:00"])
def test_a_time_in_a_config_file_needs_no_quotes(written, tmp_path):
    (tmp_path / "run.yaml").write_text(f"dataset:\n  name: table\n  start: {written}\n")
    assert parse_moment(gather(tmp_path / "run.yaml").data.parsed_settings().start, "start") == 1_499_212_800
