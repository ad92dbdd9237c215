"""Learn and check the portfolios in `optimizer/workflows/pipelines/portfolios.json`.

    python -m benchmarks.portfolios --cache DIRECTORY

Candidates of each model family are scored on generated tables, and on two that scikit-learn bundles. No
other benchmark uses these tables. Starting from the preset configurations, a portfolio greedily adds the
candidate that most improves the mean rank of the best trial so far. Every third table is held out.
"""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click
import numpy as np
import pandas as pd
from scipy.stats import rankdata
from sklearn import datasets

from optimizer import Space
from optimizer.evaluation import Run
from optimizer.tables.schema import Column
from optimizer.workflows.evaluator import evaluator
from optimizer.workflows.pipelines import portfolio
from optimizer.workflows.pipelines.config import (
    PipelineConfig,
    get_pipeline_hyperparameters,
    list_installed_families,
)
from optimizer.workflows.planning.planner import StudyPlan, plan_study
from optimizer.workflows.task import Setup, Task

GENERATED_TABLE_COUNT = 19
MAX_PORTFOLIO_SIZE = 2
MAX_CANDIDATES = 12
SHRINKAGE = 0.3  # the fraction by which a random candidate moves towards a preset configuration

# By family, and then under "starts" (presets) or "candidates": a [validation, test] pair per configuration.
Scores = dict[str, dict[str, list[list[float]]]]


def _generate_signal(x: np.ndarray, kind: int, rng: np.random.Generator) -> np.ndarray:
    """Return a signal of `kind` 0 to 3: sinusoids, threshold rules, absolute values, or a linear function."""
    width = x.shape[1]
    if kind == 0:
        return np.cos(x @ rng.normal(0, 1.3 / width**0.5, (width, 12)) + rng.uniform(0, 6, 12)).sum(axis=1)
    if kind == 1:
        is_satisfied = x[:, rng.integers(width, size=(10, 2))] > rng.normal(0, 0.6, (10, 2))
        return is_satisfied.all(axis=2) @ rng.normal(size=10)
    if kind == 2:
        return np.abs(x - rng.normal(0, 0.7, width)) @ rng.normal(size=width) + x[:, 0] * x[:, 1]
    return x @ rng.laplace(size=width)


def generate_table(number: int) -> pd.DataFrame:
    """Generate the regression or classification table with this `number`."""
    rng = np.random.default_rng([7, number])
    row_count, width = int(rng.integers(500, 1_300)), int(rng.integers(5, 18))
    x = rng.normal(size=(row_count, width)) + rng.uniform(0, 0.8) * rng.normal(size=(row_count, 1))
    signal = _generate_signal(x[:, : max(3, int(width * rng.uniform(0.3, 1)))], number % 4, rng)
    signal = (signal - signal.mean()) / signal.std()
    frame = pd.DataFrame(np.where(rng.random(width) < 0.3, np.exp(x), x)).add_prefix("x")
    for index in range(rng.integers(3)):
        codes = rng.integers(level_count := rng.integers(3, 25), size=row_count)
        frame[f"c{index}"] = pd.Categorical(codes.astype(str))
        signal += rng.normal(0, 0.4, level_count)[codes]
    signal += rng.normal(0, rng.uniform(0.1, 0.9), row_count)
    if rng.random() < 0.45:
        return frame.assign(y=signal)
    cuts = np.quantile(signal, [rng.uniform(0.5, 0.85)] if rng.random() < 0.7 else [0.3, 0.7])
    return frame.assign(y=pd.Categorical(np.searchsorted(cuts, signal).astype(str)))


def iterate_tables() -> Iterator[tuple[str, pd.DataFrame]]:
    """Yield the name and the frame of each table."""
    for name in ("iris", "wine"):
        x, y = getattr(datasets, f"load_{name}")(return_X_y=True)
        yield name, pd.DataFrame(x).add_prefix("x").assign(y=pd.Categorical(y.astype(str)))
    for number in range(GENERATED_TABLE_COUNT):
        yield f"generated-{number}", generate_table(number)


def _plan_holdout_study(frame: pd.DataFrame, workflow: str) -> StudyPlan:
    columns = [
        Column(name, "category" if frame[name].dtype == "category" else "number", 0, frame[name].nunique())
        for name in frame
    ]
    return plan_study(frame, columns, Setup("y", workflow=workflow, validation="holdout", test_share=0.3))


def sample_candidates(task: Task) -> list[dict[str, Any]]:
    """Sample settings for the family of `task`. The number of trees or epochs is that of a preset."""
    presets = portfolio.build_portfolio(task)
    family = presets[0].family
    specs = get_pipeline_hyperparameters(task, family)
    varied_names = {*family.get_hyperparameters(task), "scaling", "encoding"} - {"loss"}
    space = Space({name: item.spec for name, item in specs.items() if name in varied_names and item.is_tuned})
    is_ordered = np.array([specs[name].spec["type"] != "categorical" for name in space.names])
    samples = []
    count = min(MAX_CANDIDATES, 2 * len(space))
    for index, point in enumerate(np.random.default_rng(0).random((count, len(space)))):
        preset = presets[index % len(presets)].settings
        anchor = space.encode([preset])[0]
        point = np.where(is_ordered & ~np.isnan(anchor), point + SHRINKAGE * (anchor - point), point)
        settings = space.decode(space.project_points(point[None])[0])
        if family.iteration_parameter:
            settings[family.iteration_parameter] = preset[family.iteration_parameter]
        samples.append({key: float(f"{x:.2g}") if isinstance(x, float) else x for key, x in settings.items()})
    return samples


def score_candidates(frame: pd.DataFrame, candidates: dict[str, list[dict[str, Any]]]) -> Scores:
    """Evaluate each family's presets and candidates on one table."""
    scores: Scores = {}
    for name, family_candidates in candidates.items():
        plan = _plan_holdout_study(frame, name)
        trial_evaluator = evaluator(frame, plan.task, plan.split)
        baseline = PipelineConfig.from_defaults(plan.task, name)
        specs = get_pipeline_hyperparameters(plan.task, baseline.family)
        groups = {
            "starts": [baseline, *portfolio.build_portfolio(plan.task)],
            "candidates": [
                baseline.with_settings({key: specs[key].clip_value(value) for key, value in settings.items()})
                for settings in family_candidates
            ],
        }
        scores[name] = {}
        for group, configs in groups.items():
            results = [trial_evaluator.evaluate(Run(config.to_params())) for config in configs]
            scores[name][group] = [[result.value, result.test_value] for result in results]
    return scores


def _pool_scores(scores: Scores, families: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """Return the scores of the best preset of `families`, and those of all their candidates."""
    presets, candidate_scores = (
        np.vstack([scores[name][key] for name in families]) for key in ("starts", "candidates")
    )
    return presets[presets[:, 0].argmin()], candidate_scores


def select_candidates(training_scores: list[Scores], families: list[str]) -> list[int]:
    """Greedily select the indices of the candidates that most improve the mean best rank on the tables."""
    pools = [_pool_scores(scores, families) for scores in training_scores]
    ranks = np.array(
        [rankdata([best_preset[0], *candidate_scores[:, 0]]) for best_preset, candidate_scores in pools]
    )
    best_ranks, ranks, selected = ranks[:, :1], ranks[:, 1:], []
    for _ in range(MAX_PORTFOLIO_SIZE):
        means = np.minimum(best_ranks, ranks).mean(axis=0)
        if means.min() < best_ranks.mean():
            selected.append(int(means.argmin()))
            best_ranks = np.minimum(best_ranks, ranks[:, selected[-1:]])
    return selected


def compute_loss_change(
    held_out_scores: list[Scores], families: list[str], selections: np.ndarray
) -> np.ndarray:
    """Return the relative change in validation and test loss from adding candidates to the presets.

    The trial is selected on validation, and the result is a geometric mean over the tables and the rows of
    `selections`.
    """
    log_ratios = []
    for best_preset, candidate_scores in (_pool_scores(scores, families) for scores in held_out_scores):
        for losses in (np.vstack([best_preset, candidate_scores[row]]) for row in selections):
            log_ratios.append(np.log(losses[losses[:, 0].argmin()] / best_preset))
    return np.expm1(np.mean(log_ratios, axis=0))


@click.command(help=__doc__)
@click.option("--cache", required=True, type=click.Path(path_type=Path), help="A directory for the scores.")
def main(cache: Path) -> None:
    cache.mkdir(parents=True, exist_ok=True)
    mixed_frame = next(frame for _, frame in iterate_tables() if "c0" in frame and frame["y"].dtype == float)
    candidates = {
        name: sample_candidates(_plan_holdout_study(mixed_frame, name).task)
        for name in list_installed_families()
    }
    scores = []
    for name, frame in iterate_tables():
        if not (path := cache / f"{name}.json").exists():
            path.write_text(json.dumps(score_candidates(frame, candidates)))
        scores.append(json.loads(path.read_text()))
    held_out_scores, training_scores = scores[2::3], scores[0::3] + scores[1::3]
    print(f"Change in loss on {len(held_out_scores)} held-out tables, relative to the presets alone")
    print(f"{'':18} {'learned: validation':>20} {'test':>7} {'random: validation':>20} {'test':>7}")
    portfolios = {}
    # The presets of `auto` omit these two families as well.
    auto_families = [name for name in candidates if name not in ("gradient_boosting", "xgboost")]
    for workflow, families in ({"auto": auto_families} | {name: [name] for name in candidates}).items():
        pool = [[name, settings] for name in families for settings in candidates[name]]
        selected = select_candidates(training_scores, families)
        portfolios[workflow] = [pool[index] for index in selected]
        random_selections = np.random.default_rng(0).integers(len(pool), size=(200, len(selected)))
        cells = []
        for selections in (np.array([selected], int), random_selections):
            validation_change, test_change = compute_loss_change(held_out_scores, families, selections)
            cells.append(f"{validation_change:20.2%} {test_change:7.2%}")
        print(f"{workflow:18}", *cells)
    portfolio.LEARNED_PORTFOLIO_PATH.write_text(json.dumps(portfolios, indent=1) + "\n")


if __name__ == "__main__":
    main()
