"""The `best.py` script, which reproduces one trial. Users' text enters it only through `repr`."""

from dataclasses import asdict, replace
from pprint import pformat
from string import Template
from typing import Any

from optimizer.space import Params
from optimizer.tables.schema import Reading
from optimizer.workflows.task import Task

_SCRIPT = Template('''\
"""Reproduces the validation and test scores of a configuration that hpo-web found.

Run it where hpo-web is installed: python best.py$usage
"""

import sys

from optimizer import InputError
from optimizer.evaluation import Run
from optimizer.tables.schema import Reading
from optimizer.workflows.evaluator import evaluator
from optimizer.workflows.reproduction import $loader
from optimizer.workflows.task import Task
from optimizer.workflows.workflow import workflow_of

PARAMS = $params

REPORTED = $expected

# The columns, the metric and the split, as the study had them.
TASK = $task

READING = $reading

task = Task.from_dict(TASK)
try:
    frame, split = $loader(task, Reading(**READING), $source)
except InputError as error:
    sys.exit(error.message)

print(workflow_of(task).describe(task, PARAMS))
result = evaluator(frame, task, split).evaluate($run)
print(f"validation {task.metric}: {result.value}")
print(f"test {task.metric}: {result.test_value}")
print(f"The study reported: {REPORTED}")
''')


def _format_dict(mapping: dict[str, Any]) -> str:
    lines = []
    for key, value in mapping.items():
        text = pformat(value, width=120, compact=True, sort_dicts=False).replace("\n", "\n        ")
        lines.append(f"    {key!r}: {text},\n")
    return "{\n" + "".join(lines) + "}"


def render_script(
    task: Task,
    params: Params,
    *,
    file_name: str,
    reading: Reading,
    expected: dict[str, float | None],
    test_file_name: str | None = None,
    test_answers: dict[str, Any] | None = None,
    sample: str | None = None,
    replicate: int = 0,
) -> str:
    """Return the source of a script that evaluates one configuration again.

    Args:
        task: The study's task, which the script embeds without its default fields.
        params: The configuration to evaluate.
        file_name: The default path of the study's table.
        reading: The table's reading options.
        expected: The scores that the study reported, which the script prints for comparison.
        test_file_name: The default path of the test file, if the study had one.
        test_answers: The reading options that the user chose for the test file.
        sample: The name of a bundled table. Without a test file, the script then needs no file.
        replicate: The trial's replicate number, which selects its seed.
    """
    files = [file_name] if test_file_name is None else [file_name, test_file_name]
    is_bundled = sample and len(files) == 1
    defaults = Task("", "", task.metric, "", (), ()).to_dict() | {"metric": None}
    fields = replace(task, warnings=()).to_dict()
    answers_argument = f", test_answers={test_answers!r}" if test_answers else ""
    return _SCRIPT.substitute(
        usage="" if is_bundled else " [TABLE]" if len(files) == 1 else " [TABLE TEST_TABLE]",
        loader="sample_rows" if is_bundled else "study_rows",
        source=repr(sample) if is_bundled else f"*(sys.argv[1:] or {files!r}){answers_argument}",
        params=_format_dict(params),
        expected=repr({name: None if value is None else float(value) for name, value in expected.items()}),
        task=_format_dict({name: value for name, value in fields.items() if value != defaults[name]}),
        reading=_format_dict(
            {name: value for name, value in asdict(reading).items() if value not in (None, [], {})}
        ),
        run=f"Run(PARAMS, replicate={int(replicate)})" if replicate else "Run(PARAMS)",
    )
