"""The `hpo-web agent` command, which runs any program as a study's objective."""

from typing import Any

import click

from hpo_web.cli.backend import add_server_options, find_study, report_client_errors
from hpo_web.client import Study, connect


@click.command("agent")
@click.argument("study")
@click.argument("template", metavar="-- COMMAND...", nargs=-1, required=True)
@click.option(
    "--parallel",
    type=click.IntRange(1, 256),
    help="The number of trials to run at once. The default is 1, or one for each GPU in --gpus.",
)
@click.option(
    "--gpus", metavar="IDS", default="", help="The GPUs to use, such as 0,1. Each trial sees one of them."
)
@click.option(
    "--trials",
    type=click.IntRange(1),
    help="Exit after this many trials. By default, the agent exits when the study ends.",
)
@click.option(
    "--trial-seconds",
    "seconds",
    type=click.FloatRange(0, min_open=True),
    help="The time limit of one trial. The default is the study's limit, if it has one.",
)
@click.option(
    "--metric", help="The name under which the program prints its score. The default is the study's metric."
)
@click.option("--echo", is_flag=True, help="Show the program's output. The trial's log always records it.")
@click.option("--quiet", is_flag=True, help="Do not show progress.")
@click.option(
    "--lease-seconds",
    type=click.FloatRange(1),
    help="If this agent stops responding, reassign its trials after this many seconds. The default is 60.",
)
@add_server_options
def run_agent(
    study: str,
    gpus: str,
    quiet: bool,
    lease_seconds: float | None,
    url: str | None,
    token: str | None,
    **agent_options: Any,
) -> None:
    """Run your own program once for each trial of a study.

    STUDY is the study's id or name. For example:

    \b
        hpo-web agent 3 -- python train.py --lr {lr}

    {NAME} is replaced with the value of that hyperparameter, which is also in $HPO_PARAM_NAME and in the
    JSON file {params_file}. Files written to {trial_dir} are attached to the trial. The command does not
    run in a shell.

    The program prints its score as value=0.31, or under the name of the study's metric. A line that also
    has step=3 or epoch=3 reports an intermediate value, which lets early discarding (pruning) stop a trial
    that is unlikely to win. A score that is labeled test or train is the objective only if the metric has
    that label too.

    The exit status is 0 when the work is done, and 130 after Ctrl-C. It is 1 after an error, if the
    study has no complete trial, or if every trial of this agent failed.
    """
    from hpo_web.agent.slots import Agent, AgentOptions

    with report_client_errors():
        remote_study: Study = find_study(connect(url, token), study)
        remote_study.lease_seconds = lease_seconds or remote_study.lease_seconds
        options = AgentOptions(gpus=gpus.replace(",", " ").split(), progress=not quiet, **agent_options)
        if signal_number := Agent(remote_study, options).run_until_stopped():
            raise SystemExit(128 + signal_number)
        if not remote_study.info()["counts"]["complete"]:
            raise click.ClickException(f"No trial is complete. Their logs are at {remote_study.url}")
        if remote_study.final_trial_states == {"failed"}:
            raise click.ClickException(
                f"Every trial of this agent failed. Their logs are at {remote_study.url}"
            )
