"""Every model against its equation-by-equation reference."""

import pytest
import torch
from torch.testing import assert_close

from tests.models.support import VARIANTS, make, problem, step, twin
from tests.reference import REFERENCES

# Each is a data set and a target. Window 3 is empty, and so is everything before window 0.
CASES = {
    "more active nodes than k": (("hosts", 40, 60), 20),
    "mostly idle nodes of several kinds": (("behaviors", 30, 4), 20),
    "idle hosts that share candidates": (("hosts", 40, 2), 20),
    "an empty last snapshot": (("services", 12, 20), 4),
    "no history at all": (("services", 12, 20), 0),
}


def check(variant, data, target):
    model = make(variant, data, node_weight=VARIANTS[variant][1].get("node_weight", 0.7))
    reference, paired = twin(variant, model)
    example = data.example(target, model.settings.history)
    scores = step(model, example)

    expected = reference(example.past, example.candidates)
    reference.loss(expected, example.labels, model.tasks).backward()
    assert_close(scores, expected, rtol=1e-4, atol=1e-5)
    assert_close(model.score(example.past, example.candidates), expected, rtol=1e-4, atol=1e-5)
    for name, ours in model.named_parameters():
        got, wanted = (torch.zeros_like(each) if each.grad is None else each.grad for each in (ours, paired[name]))
        tolerance = 1e-3 * float(wanted.abs().max()) + 1e-8
        assert_close(got, wanted.view_as(got), rtol=0, atol=tolerance, msg=lambda text, name=name: f"{name}: {text}")


@pytest.mark.parametrize("variant", VARIANTS)
def test_outputs_and_gradients_agree(variant, form):
    check(variant, problem(), 20)


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("name", REFERENCES)
def test_they_agree_on_awkward_graphs(name, case, form):
    shape, target = CASES[case]
    check(name, problem(*shape), target)
