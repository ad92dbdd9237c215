"""Tests of which trials are ensemble candidates."""

from dataclasses import replace

from optimizer.trials import State
from optimizer.workflows.finalization.finalize import finalize_study


def test_configuration_with_failed_replicate_is_excluded(table, plan_customers, run_study):
    plan = plan_customers("spend", trials=10)
    study = run_study(table.frame, plan, 5, table.reading)
    arrays = {number: evaluation.arrays for number, evaluation in study.evaluations.items()}
    report = study.finalization.report
    rejected = study.trials[report["ensemble"]["members"][0]["number"]]
    rerun = replace(rejected, number=len(study.trials), state=State.FAILED, values=(), replicate=1)
    recommended = min(arrays.keys() - {rejected.number}, key=lambda number: study.trials[number].value)

    trials = [*study.trials, rerun]
    report = finalize_study(
        table.frame, plan.task, plan.split, trials, arrays.get, recommended=recommended
    ).report
    members = (report["ensemble"] or report["single"])["members"]
    assert rejected.number not in [member["number"] for member in members]
