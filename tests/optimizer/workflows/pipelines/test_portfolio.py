"""The pipeline workflows' initial configurations, default space and scaling to the table's size."""

import json
from dataclasses import replace

import numpy as np
import pytest

from optimizer import Space
from optimizer.catalog.learning import WORKFLOWS
from optimizer.workflows.pipelines import portfolio
from optimizer.workflows.pipelines.config import PipelineConfig
from optimizer.workflows.planning.planner import plan_study
from optimizer.workflows.task import Setup, Shape, Task
from tests.support.tables import make_customers


@pytest.mark.parametrize("target", ["churn", "tenure"])
def test_learned_portfolio_follows_builtin_portfolio(upload_table, target):
    table = upload_table(make_customers(400))
    for workflow, entries in json.loads(portfolio.LEARNED_PORTFOLIO_PATH.read_text()).items():
        if not WORKFLOWS[workflow].missing_extra_message:
            plan = plan_study(table.frame, table.columns, Setup(target, workflow=workflow))
            expected = [portfolio.get_baseline_config(plan.task), *portfolio.build_portfolio(plan.task)]
            expected += portfolio.load_learned_portfolio(plan.task)
            configs = [PipelineConfig.from_params(plan.task, params) for params in plan.search["first"]]
            assert configs[-1].has_same_settings(expected[-1]) or not entries
            assert bool(portfolio.load_learned_portfolio(plan.task)) == bool(entries)


def test_layer_hyperparameters_are_conditional_on_depth(plan_customers):
    space = Space(plan_customers("left").space)
    configs = [space.decode(point) for point in space.sample(np.random.default_rng(0), 300)]
    assert {params.get("mlp.layers") for params in configs} == {None, 1, 2, 3, 4}
    for params in configs:
        assert sum(name.startswith("mlp.units") for name in params) == params.get("mlp.layers", 0)
        assert all(name.startswith(f"{params['model']}.") for name in params if "." in name)


def test_large_table_drops_slow_families_and_is_subsampled_for_short_budget():
    names = tuple(f"x{index}" for index in range(30))
    task = Task("y", "regression", "rmse", "auto", names, ("number",) * 30, shape=Shape(970_000, 940_000))
    unlimited_task = portfolio.apply_resource_limits(task)
    assert not {"svm", "neighbors"} & set(unlimited_task.families)
    assert unlimited_task.row_limit is None
    assert 5_000 < portfolio.apply_resource_limits(replace(task, seconds=30)).row_limit < 500_000


def test_boosting_uses_several_threads_only_on_large_table(plan_customers):
    small_task = plan_customers("left").task
    large_task = replace(small_task, shape=replace(small_task.shape, rows=10**7, training_rows=10**7))
    assert PipelineConfig.from_defaults(small_task, "gradient_boosting").select_thread_count(4) == 1
    assert PipelineConfig.from_defaults(large_task, "gradient_boosting").select_thread_count(4) == 4
    assert PipelineConfig.from_defaults(small_task, "random_forest").select_thread_count(4) == 4
