"""How reproducible a seed is: run `record` in two environments, and `compare` the two files."""

import hashlib
import json
import tempfile
from pathlib import Path

import click
import numpy as np

from benchmarks.output import print_row
from optimizer import Optimizer, Space
from optimizer.catalog.learning import WORKFLOWS
from optimizer.evaluation import Run
from optimizer.tables.reader import read_table
from optimizer.tables.samples import SAMPLES, generate_sample_file
from optimizer.workflows.evaluator import evaluator
from optimizer.workflows.planning.planner import plan_study
from optimizer.workflows.task import Setup

METHODS = ("auto", "gp", "forest", "tpe", "cmaes", "evolution", "sobol", "random")
SEED_COUNT, TRIAL_COUNT = 5, 40
SAMPLE = "diabetes"
SPACE = {name: {"type": "float", "low": 0, "high": 1} for name in "abc"} | {
    "rate": {"type": "float", "low": 1e-4, "high": 1, "log": True}
}
ROUNDING_TOLERANCE = 1e-9
RECORD_FILE = click.Path(dir_okay=False, path_type=Path)


def run_search(method: str, seed: int) -> list[list[float]]:
    """Return the hyperparameter values of each trial."""
    search = Optimizer(Space(SPACE), method, budget=TRIAL_COUNT, seed=seed)
    search.optimize(lambda trial: sum((value - 0.3) ** 2 for value in trial.params.values()))
    return [list(trial.params.values()) for trial in search.trials]


def score_baselines() -> dict[str, tuple[str, float]]:
    """Return a digest of the test rows and the untuned validation score, for each installed workflow."""
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "sample.csv")
        path.write_bytes(generate_sample_file(SAMPLE))
        table = read_table(path)
    scores = {}
    for workflow, entry in WORKFLOWS.items():
        if workflow != "auto" and not entry.missing_extra_message:
            setup = Setup(SAMPLES[SAMPLE].target, workflow=workflow, validation="holdout")
            study_plan = plan_study(table.frame, table.columns, setup)
            result = evaluator(table.frame, study_plan.task, study_plan.split).evaluate(Run({}))
            scores[workflow] = (hashlib.sha256(study_plan.split.test.tobytes()).hexdigest(), result.value)
    return scores


@click.group(help=__doc__)
def main() -> None:
    pass


@main.command("record")
@click.argument("output", type=RECORD_FILE)
def write_record(output: Path) -> None:
    """Write seeded searches and scores to a JSON file."""
    searches = {method: [run_search(method, seed) for seed in range(SEED_COUNT)] for method in METHODS}
    output.write_text(json.dumps({"searches": searches, "scores": score_baselines()}))


@main.command("compare")
@click.argument("files", type=RECORD_FILE, nargs=2)
def compare_records(files: tuple[Path, Path]) -> None:
    """Print where the searches and scores of two records differ by more than rounding."""
    record, other_record = (json.loads(path.read_text()) for path in files)
    print_row("first trial that differs", [f"seed {seed}" for seed in range(SEED_COUNT)])
    for method in METHODS:
        differences = np.abs(np.subtract(record["searches"][method], other_record["searches"][method])).max(
            axis=2
        )
        is_different = differences > ROUNDING_TOLERANCE
        print_row(method, [str(row.argmax()) if row.any() else "none" for row in is_different])
    print_row("untuned model", ["test rows", "score change"])
    for workflow in sorted(record["scores"].keys() & other_record["scores"].keys()):
        (digest, score), (other_digest, other_score) = (
            record["scores"][workflow],
            other_record["scores"][workflow],
        )
        print_row(
            workflow, ["same" if digest == other_digest else "differ", f"{other_score / score - 1:.1e}"]
        )


if __name__ == "__main__":
    main()
