"""The baseline, the optimizer's arguments and the validation of an edited search space."""

import json

import pytest

from optimizer import InputError, Optimizer, Space
from optimizer.catalog.learning import WORKFLOWS
from optimizer.workflows.planning.search_space import build_optimizer_arguments, get_baseline_params


@pytest.mark.parametrize(
    "workflow", [name for name, entry in WORKFLOWS.items() if not entry.missing_extra_message]
)
def test_first_trial_is_the_baseline(plan_customers, workflow):
    plan = plan_customers("left", workflow=workflow)
    space = Space.from_dict(plan.space, plan.constraints)
    assert Optimizer(space, **json.loads(json.dumps(plan.search))).ask().params == plan.baseline
    assert plan.baseline == space.default_params()


def test_edited_space_keeps_the_baseline(plan_customers):
    plan = plan_customers("left", workflow="gradient_boosting")
    reduced_space = Space({"leaves": {"type": "int", "low": 2, "high": 500}})
    assert build_optimizer_arguments(plan.task, reduced_space)["first"][0] == {"leaves": 31}
    assert get_baseline_params(plan.task, reduced_space) == {"leaves": 31}

    narrowed_space = Space(plan.space | {"leaves": {"type": "ordinal", "choices": [3, 6]}})
    assert get_baseline_params(plan.task, narrowed_space) == plan.baseline
    optimizer = Optimizer(narrowed_space, **build_optimizer_arguments(plan.task, narrowed_space))
    assert optimizer.ask().params["leaves"] == 3


@pytest.mark.parametrize(
    ("spec", "expected_message"),
    [
        ({"depth": {"type": "int", "low": 1, "high": 3}}, "no hyperparameter named 'depth'"),
        ({"leaves": {"type": "int", "low": 1, "high": 3}}, "at least 2"),
        ({"leaves": {"type": "float", "low": 2, "high": 9}}, "integers"),
        ({"feature_share": {"type": "float", "low": 0.5, "high": 2}}, "at most 1"),
        ({"learning_rate": {"type": "categorical", "choices": ["fast"]}}, "number"),
        ({"encoding": {"type": "categorical", "choices": ["hash"]}}, "one of"),
    ],
)
def test_space_that_workflow_cannot_run_is_rejected(plan_customers, spec, expected_message):
    task = plan_customers("left", workflow="gradient_boosting").task
    with pytest.raises(InputError, match=expected_message) as error:
        build_optimizer_arguments(task, Space(spec))
    assert error.value.field == "space"


def test_budget_sets_cost_awareness_and_portfolio_size(plan_customers):
    assert "options" not in plan_customers("left", trials=20).search
    assert plan_customers("left", seconds=20).search["options"] == {"cost_aware": True}
    assert [len(plan_customers("left", trials=count).search["first"]) for count in (5, 10)] == [5, 6]
