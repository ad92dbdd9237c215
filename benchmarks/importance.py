"""Parameter importance and "Will more trials help?" on real searches, against the ground truth.

Each study runs `auto` for 100 trials, with pruning where the problem has learning curves. It is analysed
after 20, 35 and 50 trials. `benchmarks/recorded_problems.py` describes DATA_DIRECTORY. Only the tuning half
of the problems may guide changes to the analyses.
"""

import pickle
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import click
import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.ground_truth import sample_losses
from benchmarks.recorded_problems import RecordedProblem, load_problems
from optimizer import Optimizer, Space, Trial
from optimizer.analysis.anova import CAP_FENCE, compute_fences, fit_decomposition
from optimizer.analysis.findings import Findings
from optimizer.analysis.importance import importance
from optimizer.analysis.improvement_forecast import compute_total_gain, forecast_improvement
from optimizer.history import History

TRIAL_COUNTS = (20, 35, 50)
BUDGET = 2 * max(TRIAL_COUNTS)
MAX_SEEDS = 8  # per lookup table; a surrogate problem gets half as many
ROUNDING = 0.005  # the page shows whole percentages
MIN_GAIN_FRACTION = 0.03  # of the total gain
EVALUATORS = {"fANOVA": "Fanova", "PED-ANOVA": "PedAnova", "MDI": "MeanDecreaseImpurity"}


@dataclass(frozen=True)
class StudySnapshot:
    """A study after `trial_count` of its trials, and its problem's true shares."""

    problem: RecordedProblem
    seed: int
    trials: list[Trial]
    trial_count: int
    shares: np.ndarray  # of the clipped loss, which is what the page reports
    unclipped_shares: np.ndarray

    def build_findings(self, trial_count: int) -> Findings:
        """Return the study as it was after `trial_count` trials."""
        history = History(self.problem.space, ["minimize"])
        history.upsert_trials(self.trials[:trial_count])
        missing = np.full(trial_count, np.nan)
        return Findings(history, missing, missing, seed=self.seed)


def run_study(problem: RecordedProblem, seed: int) -> list[Trial]:
    """Run a search. One in four has no trial budget, which makes the default rule prune more."""
    budget, rng = None if seed % 4 == 3 else BUDGET, np.random.default_rng(seed)
    search = Optimizer(problem.space, budget=budget, max_steps=problem.max_steps, seed=seed)
    for _ in range(BUDGET):
        trial = search.ask()
        *curve, final = problem.run_trial(problem.space.encode([trial.params])[0], rng).tolist()
        if not any(search.report(trial, step, loss) for step, loss in enumerate(curve, 1)):
            search.tell(trial, final)
    return search.trials


def load_cached(directory: Path, key: str, compute: Callable[[], Any]) -> Any:
    """Return the pickled result for `key`, computing and storing it if it is missing."""
    path = directory / f"{key}.pickle"
    if not path.exists():
        path.write_bytes(pickle.dumps(compute()))
    return pickle.loads(path.read_bytes())


def generate_cases(data_directory: Path, cache_directory: Path, is_held_out: bool) -> Iterator[StudySnapshot]:
    """Yield a case for each problem of the tuning or held-out half, each seed and each trial count."""
    for index, problem in list(enumerate(load_problems(data_directory)))[is_held_out::2]:
        compute_sample = partial(sample_losses, problem.space, problem.compute_losses)
        sample = load_cached(cache_directory, f"{problem.name}.losses", compute_sample)
        low, high = compute_fences(sample.losses.ravel(), np.ones(sample.losses.size), CAP_FENCE)
        shares = sample.compute_shares(partial(np.clip, min=low, max=high)), sample.compute_shares()
        for offset in range(MAX_SEEDS // 2 if problem.max_steps else MAX_SEEDS):
            seed = MAX_SEEDS * index + offset
            trials = load_cached(cache_directory, f"{problem.name}.{seed}", partial(run_study, problem, seed))
            yield from (
                StudySnapshot(problem, seed, trials, trial_count, *shares) for trial_count in TRIAL_COUNTS
            )


def find_optuna_top_parameters(space: Space, trials: list[Trial]) -> dict[str, str]:
    """Return each evaluator's most important parameter. At their defaults, they ignore pruned trials."""
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    distribution_classes = {
        "int": optuna.distributions.IntDistribution,
        "float": optuna.distributions.FloatDistribution,
    }
    distributions = {
        name: optuna.distributions.CategoricalDistribution(spec["choices"])
        if "choices" in spec
        else distribution_classes[spec["type"]](spec["low"], spec["high"], log=spec["log"])
        for name, spec in space.to_dict().items()
    }
    study, top_parameters = optuna.create_study(), {}
    for trial in trials:
        if trial.state == "complete":
            active_distributions = {name: distributions[name] for name in trial.params}
            study.add_trial(
                optuna.create_trial(
                    params=trial.params, distributions=active_distributions, value=trial.value
                )
            )
    for label, prefix in EVALUATORS.items():
        with warnings.catch_warnings(action="ignore"):
            options = {} if label == "PED-ANOVA" else {"seed": 0}
            shares = getattr(optuna.importance, f"{prefix}ImportanceEvaluator")(**options).evaluate(study)
        top_parameters[label] = max(shares, key=shares.get)
    return top_parameters


def measure_case(case: StudySnapshot, peer_top_parameters: dict[str, str]) -> dict[str, list[bool]]:
    """Return, for each row of the table, the outcomes that the case contributes to it."""
    findings, names = case.build_findings(case.trial_count), case.problem.space.names
    report, outcomes = importance(findings), {}
    top_parameters = {"hpo-web": report["parameters"][0]["name"] if report["signal"] else None}
    for label, shares in (("top", case.shares), ("unclipped top", case.unclipped_shares)):
        for tool, name in (top_parameters | peer_top_parameters).items():
            outcomes[f"finds the {label} parameter: {tool}"] = [name == names[shares.argmax()]]

    headlines = [report["headline"]] if report["headline"] else []
    shares = dict(zip(names, case.shares, strict=True))
    is_covered = {
        row["name"]: row["low"] - ROUNDING <= shares[row["name"]] <= row["high"] + ROUNDING
        for row in report["parameters"]
        if report["signal"]
    }
    outcomes |= {
        "shows a signal": [report["signal"]],
        "gives a headline": [bool(headlines)],
        "the headline is wrong": [name != names[case.shares.argmax()] for name in headlines],
        "an interval covers": list(is_covered.values()),
        "... a true share over 5%": [is_covered[name] for name in is_covered if shares[name] > 0.05],
        "... the largest true share": [is_covered[names[case.shares.argmax()]]] if is_covered else [],
    }

    later_findings = case.build_findings(2 * case.trial_count)
    recommended = later_findings.history.points[[findings.recommended_row, later_findings.recommended_row]]
    loss, later_loss = case.problem.compute_losses(recommended).mean(axis=1)
    is_improved = loss - later_loss > MIN_GAIN_FRACTION * compute_total_gain(findings)
    verdict = forecast_improvement(findings, fit_decomposition(findings, 0))["verdict"]
    for option in ("likely", "unknown", "unlikely"):
        outcomes[f"more trials help after '{option}'"] = [is_improved] if verdict == option else []
    return outcomes


def print_table(results: list[tuple[StudySnapshot, dict[str, list[bool]]]]) -> None:
    """Print the rate of each outcome: overall, by problem family and by trial count."""
    columns = {"all": results}
    for case, outcomes in results:
        columns.setdefault(case.problem.family, []).append((case, outcomes))
    for trial_count in TRIAL_COUNTS:
        columns[f"{trial_count} trials"] = [row for row in results if row[0].trial_count == trial_count]
    click.echo(" " * 44 + "".join(f"{label:>14}" for label in columns))
    for measure in results[0][1]:
        samples = [
            [value for _, outcomes in rows for value in outcomes[measure]] for rows in columns.values()
        ]
        cells = [f"{np.mean(sample):.0%} of {len(sample)}" if sample else "-" for sample in samples]
        click.echo(f"{measure:44}" + "".join(f"{cell:>14}" for cell in cells))


@click.command(help=__doc__)
@click.argument("data_directory", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--problems", type=click.Choice(["tuning", "held-aside"]), default="held-aside")
@click.option("--cache-directory", type=click.Path(path_type=Path), help="Keeps the studies for later runs.")
@click.option("--optuna/--no-optuna", "with_optuna", default=True, help="Compare with Optuna's evaluators.")
def main(data_directory: Path, problems: str, cache_directory: Path | None, with_optuna: bool) -> None:
    threadpool_limits(1)
    results, seconds = [], 0.0
    with tempfile.TemporaryDirectory() as temporary_directory:
        cache_directory = cache_directory or Path(temporary_directory)
        cache_directory.mkdir(parents=True, exist_ok=True)
        for case in generate_cases(data_directory, cache_directory, problems == "held-aside"):
            key = f"{case.problem.name}.{case.seed}.optuna-{case.trial_count}"
            evaluate = partial(
                find_optuna_top_parameters, case.problem.space, case.trials[: case.trial_count]
            )
            peer_top_parameters = load_cached(cache_directory, key, evaluate) if with_optuna else {}
            started_at = time.process_time()
            results.append((case, measure_case(case, peer_top_parameters)))
            seconds += time.process_time() - started_at
    print_table(results)
    click.echo(f"Both analyses took {1000 * seconds / len(results):.0f} CPU ms per study.")


if __name__ == "__main__":
    main()
