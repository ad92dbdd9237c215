"""Tests of searches that are warm-started from past studies, with each transfer strategy."""

import json
import math
from dataclasses import asdict, replace

import numpy as np
import pytest
from scipy.spatial.distance import pdist

from optimizer import InputError, Optimizer, PastStudy, Space, SpaceExhausted
from optimizer.catalog.transfer import TRANSFER_STRATEGIES
from tests.support.seeds import median_over_seeds

UNIT = {"type": "float", "low": 0, "high": 1}
CUBE = Space(dict.fromkeys("abc", UNIT))
parametrize_strategies = pytest.mark.parametrize("transfer", TRANSFER_STRATEGIES)


def compute_cost(params, shift=0.0):
    return (params["a"] - 0.85 - shift) ** 2 + (params["b"] - 0.15) ** 2 + (params["c"] - 0.8 + shift) ** 2


def make_past_study(seed, objective=None, **options):
    rng = np.random.default_rng(seed)
    shift, configurations = rng.normal(0, 0.03), [CUBE.decode(point) for point in rng.random((25, 3))]
    values = [objective(p) if objective else seed + 10**seed * compute_cost(p, shift) for p in configurations]
    return PastStudy(configurations, values, **options)


PAST = [make_past_study(seed) for seed in range(3)]


def run_search(trial_count, objective=compute_cost, space=CUBE, seed=0, **settings):
    search = Optimizer(space, budget=trial_count, seed=seed, **settings)
    search.optimize(lambda trial: objective(trial.params))
    return search


def get_source_weights(search):
    return search.trials[-1].memo["transfer"]


@parametrize_strategies
def test_warm_start_outperforms_cold_start(transfer):
    def measure_warm_value(seed):
        warm = run_search(5, past=PAST, transfer=transfer, seed=seed)
        assert get_source_weights(warm).keys() == {"0", "1", "2"}
        assert 0.3 < sum(get_source_weights(warm).values()) < 1.001
        return warm.best.value

    cold_value = median_over_seeds(lambda seed: run_search(5, seed=seed).best.value, 25)
    assert median_over_seeds(measure_warm_value, 3) < cold_value / 3


@parametrize_strategies
def test_suggestions_are_invariant_to_direction(transfer):
    negated = [
        replace(source, values=[-value for value in source.values], direction="maximize") for source in PAST
    ]
    undirected = [replace(source, direction=None) for source in negated]
    expected = [trial.params for trial in run_search(3, past=PAST, transfer=transfer).trials]
    for search in (
        run_search(3, past=negated, transfer=transfer),
        run_search(3, lambda p: -compute_cost(p), past=undirected, transfer=transfer, direction="maximize"),
    ):
        assert [trial.params for trial in search.trials] == expected


@parametrize_strategies
def test_search_resumes_identically_from_json(transfer):
    uninterrupted = run_search(7, past=PAST, transfer=transfer)
    resumed = Optimizer(
        CUBE, seed=0, budget=7, transfer=transfer, past=json.loads(json.dumps([*map(asdict, PAST)]))
    )
    resumed.record(
        replace(trial, memo=json.loads(json.dumps(trial.memo))) for trial in uninterrupted.trials[:6]
    )
    assert resumed.propose().params == uninterrupted.trials[6].params


@parametrize_strategies
def test_unusable_sources_are_skipped(transfer):
    params = PAST[0].params
    unusable_sources = [
        None,
        PastStudy([], []),
        PastStudy(params[:1], [0.5]),
        PastStudy(params, [0.5] * 25),
        PastStudy(params, [None, math.nan, math.inf, -math.inf, None] * 5),
        PastStudy([{"other": n} for n in range(25)], range(25)),
        PastStudy([{"a": "text", "b": [1], "c": None}] * 25, list(range(25))),
    ]
    unusable_search = run_search(3, past=unusable_sources, transfer=transfer)
    assert [trial.params for trial in unusable_search.trials] == [
        trial.params for trial in run_search(3).trials
    ]
    assert get_source_weights(unusable_search) == {}
    extreme_source = PastStudy(
        params, [1e308, -1e308, None, *PAST[0].values[3:]], {"rows": math.nan}, name="wild"
    )
    mixed_search = run_search(
        5,
        past=[*unusable_sources, extreme_source, replace(PAST[0], name="good")],
        transfer=transfer,
        features={"rows": 3},
    )
    assert "good" in get_source_weights(mixed_search)


@parametrize_strategies
@pytest.mark.parametrize("objective", [lambda params: None, lambda params: 1.0], ids=["failing", "constant"])
def test_failing_or_constant_objective_gives_distinct_trials(transfer, objective):
    assert len({trial.key for trial in run_search(9, objective, past=PAST, transfer=transfer).trials}) == 9


@parametrize_strategies
def test_pending_trials_are_spread_out(transfer):
    def measure_min_distance(seed):
        search = Optimizer(CUBE, past=PAST, transfer=transfer, seed=seed)
        return pdist(CUBE.encode([search.ask().params for _ in range(4)])).min()

    assert median_over_seeds(measure_min_distance, 3) > 0.03


@parametrize_strategies
def test_transfer_helps_in_modified_space(transfer):
    space = Space(
        {
            "a": {"type": "float", "low": 0.3, "high": 1.1},
            "b": {"type": "float", "low": 0.01, "high": 1, "log": True},
            "c": {"type": "ordinal", "choices": [0, 0.4, 0.8, 1]},
            "new": {"type": "categorical", "choices": ["x", "y"]},
            "child": UNIT | {"when": {"new": ["y"]}},
        },
        [{"forbid": {"new": ["x"], "c": [0.8]}}],
    )
    search = run_search(5, space=space, past=PAST, transfer=transfer)
    assert all(space.check(trial.params) == trial.params for trial in search.trials)
    assert search.best.value < 0.05


@parametrize_strategies
def test_small_space_is_exhausted_without_duplicates(transfer):
    space = Space({name: {"type": "int", "low": 0, "high": 1} for name in "abc"})
    search = run_search(20, space=space, past=PAST, transfer=transfer)
    assert len({trial.key for trial in search.trials}) == len(search.trials) == 8
    with pytest.raises(SpaceExhausted):
        search.ask()


@parametrize_strategies
def test_dataset_features_select_between_conflicting_sources(transfer):
    past = [
        make_past_study(
            seed, lambda p, side=seed % 2: (p["a"] - side) ** 2, features={"size": seed % 2 + seed / 99}
        )
        for seed in range(6)
    ]
    initial_values = [
        run_search(1, past=past, transfer=transfer, features={"size": size}).best.params["a"]
        for size in (-0.1, 1.1)
    ]
    assert initial_values[0] < initial_values[1] - 0.05


def test_misleading_sources_are_ignored():
    search = run_search(25, past=[replace(source, direction="maximize") for source in PAST])
    assert get_source_weights(search) == {}
    assert search.best.value < 0.01


def test_ten_warm_trials_match_thirty_cold_ones_on_a_shifted_problem():
    def compute_rippled_cost(params, shift):
        x = np.array(list(params.values())) - 0.7 - shift
        return np.sum(3 * x**2 - 0.1 * np.cos(12 * x) + 0.1)

    *shifts, target_shift = np.random.default_rng(0).normal(0, 0.06, (7, 3))
    past = [
        make_past_study(seed, lambda p, k=seed: k + 3**k * compute_rippled_cost(p, shifts[k]))
        for seed in range(6)
    ]

    def measure_best_value(trial_count, past, seed):
        return run_search(
            trial_count, lambda p: compute_rippled_cost(p, target_shift), past=past, seed=seed
        ).best.value

    warm_value = median_over_seeds(lambda seed: measure_best_value(10, past, seed), 5)
    assert warm_value < median_over_seeds(lambda seed: measure_best_value(30, (), seed), 15)


@pytest.mark.parametrize(
    "misleading_cost", [lambda p: -compute_cost(p), lambda p: compute_cost({k: 1 - x for k, x in p.items()})]
)
def test_sources_are_ignored_once_defaults_beat_their_optimum(misleading_cost):
    search = run_search(3, past=[make_past_study(seed, misleading_cost) for seed in range(3)])
    assert search.trials[1].params == CUBE.default_params()
    assert get_source_weights(search) == {}


@pytest.mark.parametrize(
    "objective",
    [
        lambda p: round(3 * compute_cost(p)),
        lambda p: max(compute_cost(p), 0.5),
        lambda p: math.exp(200 * compute_cost(p)),
        lambda p: -math.exp(-200 * compute_cost(p)),
        lambda p: None if p["a"] > 0.7 else 1e-300 * compute_cost(p),
        lambda p: 1e308 if p["b"] > 0.3 else -1e308 * p["a"],
    ],
    ids=["steps", "plateau", "explosion", "needle", "tiny", "huge"],
)
def test_extreme_score_distributions_give_valid_weights_and_distinct_trials(objective):
    search = run_search(6, objective, past=[make_past_study(seed, objective) for seed in range(2)])
    assert all(0 <= sum(trial.memo["transfer"].values()) < 1.001 for trial in search.trials)
    assert len({trial.key for trial in search.trials}) == 6


def test_conflicting_source_gets_low_weight():
    search = run_search(12, past=[*PAST, replace(PAST[0], direction="maximize", name="wrong")])
    assert get_source_weights(search).get("wrong", 0) < get_source_weights(search)["0"] / 10


def test_first_configurations_replace_transfer_trials_while_sources_are_ignored():
    first = [dict.fromkeys("abc", value) for value in (0.5, 0.6, 0.7, 0.4)]
    search = run_search(5, past=[replace(source, direction="maximize") for source in PAST], first=first)
    assert [trial.params in first for trial in search.trials] == [True, False, True, True, True]


def test_tpe_uses_sources_only_initially_and_random_ignores_them():
    tpe_search = run_search(7, past=PAST, method="tpe")
    assert [bool(trial.memo["transfer"]) for trial in tpe_search.trials[::6]] == [True, False]
    assert run_search(1, past=PAST, method="random").best.params == run_search(1, method="random").best.params


def test_past_studies_are_copied_at_construction():
    source = make_past_study(0)
    search = Optimizer(CUBE, past=[source], seed=0)
    source.values.reverse()
    assert search.ask().params == run_search(1, past=PAST[:1]).best.params


def test_as_past_exports_search():
    search = run_search(
        3, lambda params: None if params["a"] == 0.5 else 2.0, direction="maximize", features={"rows": 1}
    )
    params = [trial.params for trial in search.trials]
    assert search.as_past("first") == PastStudy(params, [None, 2.0, 2.0], {"rows": 1}, "maximize", "first")


@pytest.mark.parametrize(
    ("settings", "field"),
    [
        ({"past": PAST[0]}, "past"),
        ({"past": [{"params": []}]}, "past"),
        ({"past": [PastStudy([{"a": 1}], [])]}, "past"),
        ({"past": [PastStudy([0.5], [1])]}, "past"),
        ({"past": [PastStudy([{"a": 1}], ["good"])]}, "past"),
        ({"past": [PastStudy([], [], direction="up")]}, "past"),
        ({"features": [1]}, "features"),
        ({"transfer": "rgpe"}, "transfer"),
    ],
)
def test_invalid_setting_raises_error_naming_field(settings, field):
    with pytest.raises(InputError) as error_info:
        Optimizer(CUBE, **settings)
    assert error_info.value.field == field
