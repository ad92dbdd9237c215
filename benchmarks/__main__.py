"""Measure the README's headline ratios: `make bench`, or `make bench ARGS="--list"` for all benchmarks."""

import subprocess
import sys
import time

import click

HEADLINE_COMMANDS = {
    "trials": "race regret auto optuna-tpe --problems held-aside --repeats 8",
    "suggestions": "race cpu auto optuna-tpe --history 100 --history 1000",
    "models": "automl --seconds 15",
    "server": "server rate",
    "ask-tell": "ask_tell rate --rounds 7 --trials 100",
    "dashboard": "dashboard race",
}
OTHER_COMMANDS = {
    "all-trials": "race regret auto optuna-tpe optuna-gp",
    "discarding": "discarding auto none optuna-none optuna-median optuna-halving optuna-hyperband",
    "transfer": "transfer regret auto misled --repeats 6",
    "scale": "dashboard scale",
    "first-result": "tables --rows 10000 --trials 6",
    "large-table": "tables --rows 1000000 --seconds 60",
    "team-server": "server rate --team",
    "slots": "server slots",
    "cluster": "cluster",
    "pages": "server pages --seconds 40",
    "idle": "server idle",
    "soak": "server soak",
    "neural": "neural noise digits loop",
    "split-false-alarms": "splits ordinary",
    "split-detection": "splits structured",
    "split-cost": "splits cost",
    "score-coverage": "coverage scores",
    "prediction-coverage": "coverage predictions --tables 100",
    "features": "features",
}
COMMANDS = HEADLINE_COMMANDS | OTHER_COMMANDS


@click.command(help=__doc__)
@click.argument("names", nargs=-1, type=click.Choice(list(COMMANDS)))
@click.option(
    "--list", "only_list", is_flag=True, help="Show every benchmark's command, which has more options."
)
def main(names: tuple[str, ...], only_list: bool) -> None:
    failed_names = []
    for name in COMMANDS if only_list else names or HEADLINE_COMMANDS:
        click.secho(f"{name}: python -m benchmarks.{COMMANDS[name]}", bold=not only_list)
        if not only_list:
            started_at = time.monotonic()
            if subprocess.run([sys.executable, "-m", *f"benchmarks.{COMMANDS[name]}".split()]).returncode:
                failed_names.append(name)
            click.echo(f"({time.monotonic() - started_at:.0f} s)\n")
    if failed_names:
        raise click.ClickException(f"These benchmarks failed: {', '.join(failed_names)}.")


main()
