"""The neural workflow's quality, search efficiency and training speed.

\b
    python -m benchmarks.neural noise digits loop
    python -m benchmarks.neural tables race --data DIRECTORY

DIRECTORY contains Concrete_Data.xls, ENB2012_data.xlsx and winequality-white.csv, from the UCI repository.
noise, digits and tables run `hpo-web tune`, for 120, 180 and 3 times 60 seconds a seed.
race and loop run in this process, on one thread.
"""

import json
from pathlib import Path

import click

from benchmarks.neural import loop, quality, race


@click.command(help=__doc__)
@click.argument(
    "parts", nargs=-1, required=True, type=click.Choice(["noise", "digits", "tables", "race", "loop"])
)
@click.option("--data", "data_directory", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--seed", "seeds", type=int, multiple=True, help="Repeatable. By default 0; for race, 0 to 2.")
@click.option("--seconds", type=float, help="Overrides the time budget of each study.")
@click.option("--workers", "worker_count", default=2, help="The number of concurrent trials.")
@click.option(
    "--trainings", "training_count", default=20, help="Each tuner's budget for race, in full trainings."
)
def main(
    parts: tuple[str, ...],
    data_directory: Path,
    seeds: tuple[int, ...],
    seconds: float | None,
    worker_count: int,
    training_count: int,
) -> None:
    if {"tables", "race"} & set(parts) and not data_directory:
        raise click.UsageError("tables and race need --data.")
    measurements = {  # generators, so only the selected parts run
        "noise": quality.measure_uncertainty(list(seeds or [0]), seconds or 120, worker_count),
        "digits": quality.measure_digit_accuracy(list(seeds or [0]), seconds or 180, worker_count),
        "tables": quality.measure_likelihoods(
            data_directory, list(seeds or [0]), seconds or 60, worker_count
        ),
        "race": race.compare_with_optuna(data_directory, list(seeds or range(3)), training_count),
        "loop": loop.measure_epoch_times(),
    }
    for name in parts:
        for row in measurements[name]:
            rounded = {
                key: round(value, 4) if isinstance(value, float) else value for key, value in row.items()
            }
            click.echo(json.dumps(rounded))


main()
