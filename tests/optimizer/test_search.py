"""Tests of `Optimizer`'s ask-and-tell interface."""

import math
import subprocess
import sys

import numpy as np
import pytest

from optimizer import InputError, Optimizer, Space, SpaceExhausted, State, Trial

UNIT_SPACE = Space({"x": {"type": "float", "low": 0, "high": 1}})
FINITE_SPACE = Space({"n": {"type": "int", "low": 1, "high": 4}})


@pytest.mark.parametrize(
    ("settings", "field"),
    [
        ({"direction": "up"}, "direction"),
        ({"direction": []}, "direction"),
        ({"direction": None}, "direction"),
        ({"budget": 0}, "budget"),
        ({"budget": "10"}, "budget"),
        ({"seed": -1}, "seed"),
        ({"seconds": math.nan}, "seconds"),
        ({"max_steps": 2.5}, "max_steps"),
        ({"options": [1]}, "options"),
        ({"first": {"x": 0.5}}, "first"),
        ({"discarding": "median"}, "discarding"),
        ({"discarding": "asha", "max_steps": 9}, "discarding"),
        ({"discarding": "halving", "max_steps": 9, "discarding_options": {"factor": 1}}, "discarding"),
        ({"discarding": "halving", "max_steps": 9, "direction": ["minimize"] * 2}, "discarding"),
        ({"stop": {"patiense": 3}}, "stop"),
        ({"stop": {"target": "0.9"}}, "stop"),
        ({"stop": {"target": math.inf}}, "stop"),
        ({"stop": 3}, "stop"),
        ({"reruns": True}, "reruns"),
        ({"reruns": {"finalists": 1}, "budget": 9}, "reruns"),
    ],
)
def test_invalid_setting_raises_with_its_field(settings, field):
    with pytest.raises(InputError) as exc_info:
        Optimizer(UNIT_SPACE, **settings)
    assert exc_info.value.field == field


@pytest.mark.parametrize("value", [None, math.nan, math.inf, -math.inf])
def test_non_finite_score_fails_the_trial(value):
    search = Optimizer(UNIT_SPACE, "random")
    assert search.tell(search.ask(), value).state == State.FAILED
    assert search.best is None


@pytest.mark.parametrize(
    "result", [{"value": "0.3"}, {"value": [1, 2]}, {"value": []}, {"value": {}}, {"value": 1, "noise": -1}]
)
def test_invalid_result_raises_and_changes_nothing(result):
    search = Optimizer(UNIT_SPACE, "random")
    trial = search.ask()
    with pytest.raises(InputError):
        search.tell(trial, **result)
    with pytest.raises(InputError):
        search.add({"x": 0.5}, **result)
    assert [trial.state for trial in search.trials] == [State.RUNNING]


def test_tell_is_idempotent_and_rejects_a_different_result():
    search = Optimizer(UNIT_SPACE, "random")
    trial = search.ask()
    assert search.tell(trial, np.float32(0.5)) == search.tell(trial.number, 0.5)
    with pytest.raises(InputError, match="already complete"):
        search.tell(trial, 0.4)
    with pytest.raises(InputError, match="no trial 7"):
        search.tell(7, 0.4)
    assert search.best.value == 0.5


def test_best_trial_is_feasible():
    search = Optimizer(UNIT_SPACE, "random", "maximize")
    search.add({"x": 0.1}, 0.9, constraints=[0.0, 0.2])
    search.add({"x": 0.2}, 0.7, constraints=[0.0, -1.0])
    assert search.add({"x": 0.3}, 0.8, constraints=[math.nan, 0.0]).state == State.FAILED
    assert search.best.params == {"x": 0.2}


@pytest.mark.parametrize(
    ("earlier_constraints", "later_constraints"), [([-1], None), ([-1, -1], [-1]), (None, [-1])]
)
def test_rejects_a_different_constraint_count(earlier_constraints, later_constraints):
    search = Optimizer(UNIT_SPACE, "random")
    search.tell(search.ask(), None)
    search.tell(search.ask(), 1.0, constraints=earlier_constraints)
    with pytest.raises(InputError, match="Earlier results have"):
        search.tell(search.ask(), 0.0, constraints=later_constraints)
    with pytest.raises(InputError, match="Earlier results have"):
        search.add({"x": 0.5}, 0.0, constraints=later_constraints)
    assert search.tell(2, None).state == State.FAILED
    assert search.best.value == 1.0


def test_mutating_a_returned_trial_does_not_change_the_history():
    search = Optimizer(UNIT_SPACE, "random")
    returned_trials = [search.ask(), search.tell(0, 1.0), search.tell(0, 1.0), search.add({"x": 0.5}, 0.0)]
    for trial in [*returned_trials, search.best, *search.trials, *search.pareto_front]:
        trial.params.clear()
    assert all("x" in trial.params for trial in search.trials)


def test_settings_accept_numpy_scalars():
    options = {"xi": np.float32(0.5), "initial_trials": np.int64(3)}
    search = Optimizer(UNIT_SPACE, "gp", budget=np.int64(4), options=options, stop={"target": np.float32(1)})
    assert search.optimize(lambda trial: 0.5).number == 0


@pytest.mark.parametrize(
    "options", [{"kappa": 3}, {"acquisition": "lcb", "xi": 0.1}, {"acquisition": "thompson", "kappa": 0}]
)
def test_rejects_an_option_that_the_acquisition_does_not_use(options):
    with pytest.raises(InputError, match="has no effect on the acquisition"):
        Optimizer(UNIT_SPACE, "gp", options=options)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("objective_count", [1, 2])
@pytest.mark.parametrize("method", ["auto", "tpe"])
def test_largest_float_as_a_score_does_not_overflow(method, objective_count):
    search = Optimizer(UNIT_SPACE, method, ["minimize"] * objective_count, seed=0)
    search.add({"x": 0.0}, None)
    for _ in range(20):
        x = (trial := search.ask()).params["x"]
        search.tell(trial, [sys.float_info.max if x > 0.5 else abs(x - 0.3)] * objective_count)
    assert search.best.value < 0.1


def test_exhausted_space_ends_the_search_with_a_reason():
    search = Optimizer(FINITE_SPACE, seed=0)
    assert search.optimize(lambda trial: trial.params["n"]).params == {"n": 1}
    assert len(search.trials) == 4
    assert "Every configuration" in search.stop_reason()
    with pytest.raises(SpaceExhausted):
        search.ask()


def test_trials_from_an_earlier_space_do_not_exhaust_the_current_one():
    search = Optimizer(FINITE_SPACE, "random")
    search.record(Trial(n, {"n": n + 2}, State.COMPLETE, (1.0,)) for n in range(5))
    assert search.stop_reason() is None


def test_optimize_requires_a_stop_condition_and_propagates_exceptions():
    with pytest.raises(InputError, match="never end"):
        Optimizer(UNIT_SPACE).optimize(lambda trial: 0)
    search = Optimizer(UNIT_SPACE, "random", budget=5)
    with pytest.raises(ZeroDivisionError):
        search.optimize(lambda trial: 1 / 0)
    assert [trial.state for trial in search.trials] == [State.FAILED]


def test_pareto_front_respects_the_directions():
    search = Optimizer(UNIT_SPACE, "random", ["maximize", "minimize"])
    assert (search.pareto_front, search.hypervolume()) == ([], 0)
    for x, scores in enumerate([(0.8, 2), (0.9, 5), (0.7, 3), None]):
        search.add({"x": x / 10}, scores, constraints=[0])
    search.add({"x": 1}, (1, 1), constraints=[1])
    assert [trial.values for trial in search.pareto_front] == [(0.9, 5), (0.8, 2)]
    assert search.hypervolume([0.5, 10]) == pytest.approx(0.3 * 8 + 0.1 * 5)


def test_import_does_not_load_scipy_or_scikit_learn():
    script = (
        "import sys, optimizer.selection.recommendation; assert not {'scipy', 'sklearn'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_rejects_a_trial_of_another_search_even_with_equal_params():
    search, other_search = (Optimizer(UNIT_SPACE, seed=0, max_steps=3) for _ in range(2))
    own_trial, other_trial = search.ask(), other_search.ask()
    assert own_trial == other_trial
    for trial in (other_trial, Trial(0, {"x": 0.9})):
        for call in (search.tell, lambda reported, value: search.report(reported, 1, value)):
            with pytest.raises(InputError, match="another search"):
                call(trial, 1.0)
    resumed = Optimizer(UNIT_SPACE)
    resumed.record(search.trials)
    own_trial.params.clear()
    assert resumed.tell(own_trial, 2.0).value == search.tell(own_trial, 2.0).value == 2.0
