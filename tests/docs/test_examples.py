"""Tests that run the manual's examples unchanged, against one server and the files that they mention."""

import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from hpo_web.client import connect
from hpo_web.spaces import text_formats
from optimizer import Optimizer, Space
from optimizer.catalog.learning import WORKFLOWS
from optimizer.samplers.base import SuggestionRequest
from tests.support.manual import PAGES, find_code_blocks, find_code_spans, find_examples, list_pages_with
from tests.support.server import COMMAND, TIMEOUT_SECONDS, require_program, skip_outside_ci
from tests.support.tables import make_customers, to_csv_bytes

# These commands install packages, never exit, or need other servers. The neural tests cover the image study.
SKIPPED_COMMAND_PATTERN = re.compile(
    r"make |pip |pipx |docker |hpo-web worker|DATABASE_URL=|hpo-web tune photos"
)
PAGES_WITH_A_MODEL = ("tune-a-model.md", "use-the-result.md", "neural.md")
# Wrapper scripts that replace the installed programs. They limit `hpo-web tune` to one trial.
WRAPPER_SCRIPTS = {
    "hpo-web": f'[ "$1" = tune ] && set -- "$@" --trials 1 --workers 1\nexec {shlex.join(COMMAND)} "$@"',
    "python": f'exec {shlex.quote(sys.executable)} "$@"',
}
TRAIN_SCRIPT = "import sys; print('value:', float(sys.argv[2]))"
SPACE = {"lr": {"type": "float", "low": 0, "high": 1}, "layers": {"type": "int", "low": 1, "high": 4}}
CONCRETE_TABLE = make_customers(100).rename(columns={"tenure": "strength"})


@pytest.fixture
def working_directory(tmp_path, monkeypatch):
    sales = b"day;revenue\n03/04/2024;1,5\n05/04/2024;2,5\n"
    files = {
        "customers.csv": to_csv_bytes(make_customers(100)),
        "new-customers.csv": to_csv_bytes(make_customers(5, seed=1).drop(columns="churn")),
        "concrete.csv": to_csv_bytes(CONCRETE_TABLE),
        "new.csv": to_csv_bytes(CONCRETE_TABLE[:5]),
        "sales.csv": sales,
        "next-month.csv": sales,
        "trials.csv": b"lr,loss\n0.1,0.5\n0.01,0.3\n0.001,0.4\n",
        "train.py": TRAIN_SCRIPT.encode(),
    }
    for file_name, content in files.items():
        (tmp_path / file_name).write_bytes(content)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def connected_server(server, monkeypatch):
    monkeypatch.setenv("HPO_WEB_URL", server.url)
    monkeypatch.setenv("HPO_WEB_TOKEN", server.token)
    yield connect()
    server.clear()


def build_shell_script(page_name):
    """Return a page's shell lines, except the skipped commands and those that the README repeats."""
    lines = {page: "".join(find_examples(page, "sh")).splitlines() for page in PAGES}
    repeated_lines = {line for page in PAGES if page_name == "README.md" != page for line in lines[page]}
    return "\n".join(
        line.replace("# exits with 1", "|| [ $? = 1 ] #")
        for line in lines[page_name]
        if line not in repeated_lines and not SKIPPED_COMMAND_PATTERN.match(line)
    )


def run_shell(page_name, server, connected_server):
    require_program("curl")
    Path(".curlrc").write_text('fail-with-body\nnoproxy = "*"\n')
    for program, text in WRAPPER_SCRIPTS.items():
        Path(program).write_text(f"#!/bin/sh\n{text}\n")
        Path(program).chmod(0o755)
    study = connected_server.create_study("STUDY", SPACE, direction="minimize", method="random", trials=2)
    script = build_shell_script(page_name).replace("/ID/", f"/{study.id + 1}/")
    environment = server.environment | {
        "PATH": f"{Path.cwd()}{os.pathsep}{os.environ['PATH']}",
        "CURL_HOME": str(Path.cwd()),
        "HPO_WEB_URL": server.url,
        "HPO_WEB_TOKEN": server.token,
    }
    process = subprocess.run(
        ["sh", "-exc", script], env=environment, capture_output=True, text=True, timeout=TIMEOUT_SECONDS
    )
    assert process.returncode == 0, process.stdout + process.stderr
    assert all(Path(output).exists() for output in re.findall(r"--output (\S+)", script))
    assert study.info()["counts"]["complete"] == 2 * ("agent STUDY" in script)


def run_python(page_name):
    """Run the page's Python blocks as one program, with `train` as the reader's own function."""
    namespace = {"__name__": "example", "train": lambda lr: abs(lr - 0.01)}
    exec(compile("\n".join(find_examples(page_name, "python")), page_name, "exec"), namespace)
    return namespace


@pytest.mark.parametrize(
    "page_name", [page_name for page_name in list_pages_with("sh") if page_name not in PAGES_WITH_A_MODEL]
)
def test_shell_examples_run(page_name, working_directory, server, connected_server):
    run_shell(page_name, server, connected_server)


@pytest.mark.parametrize(
    "page_name", [page_name for page_name in list_pages_with("python") if page_name not in PAGES_WITH_A_MODEL]
)
def test_python_examples_run(page_name, working_directory, connected_server):
    run_python(page_name)


@pytest.mark.parametrize(
    "page_names", [("tune-a-model.md", "use-the-result.md"), ("neural.md",)], ids=" ".join
)
def test_tuned_model_can_be_used_in_python(page_names, working_directory, server, connected_server):
    if "neural.md" in page_names and WORKFLOWS["neural"].missing_extra_message:
        skip_outside_ci("PyTorch is not installed")
    for page_name in page_names:
        run_shell(page_name, server, connected_server)
    namespace = run_python(page_names[-1])
    assert len(namespace["model"].predict(namespace["frame"])) == 5


def test_example_sampler_suggests_near_incumbent():
    method, search = run_python("architecture.md")["NearTheBest"](), Optimizer(Space(SPACE))
    request = SuggestionRequest(search.history, np.random.default_rng(0), 0)
    assert method.suggest(request).params.keys() == SPACE.keys()
    search.add({"lr": 0.9, "layers": 1}, 0)
    assert method.suggest(request).params["lr"] == pytest.approx(0.9, abs=0.3)


def test_search_space_examples_are_valid():
    [as_json], [as_yaml] = (find_examples("search-spaces.md", language) for language in ("json", "yaml"))
    assert Space.from_dict(*text_formats.parse_space(as_yaml)).constraints
    spec = json.loads(as_json) | {key: {"type": "int", "low": 1, "high": 9} for key in "ab"}
    inline_examples = [
        json.loads(span) for span in find_code_spans("search-spaces.md") if re.match(r'\{"(?!min)', span)
    ]
    configuration, *constraints = inline_examples
    assert Space.from_dict(json.loads(as_json)).check(configuration) == configuration
    assert len(Space.from_dict(spec, constraints).constraints) == 5


def test_error_response_example_matches_server(server, connected_server):
    study = connected_server.create_study("invalid result", SPACE, direction="minimize")
    response = server.api.post(f"/studies/{study.id}/trials/0/tell", json={"value": "good"})
    assert [response.json()] == list(map(json.loads, find_examples("api.md", "json")))


def test_job_example_creates_studies(server, connected_server):
    [body] = map(json.loads, find_examples("use-earlier-studies.md", "json"))
    for table in body["tables"]:
        frame = make_customers(100, seed=table["dataset"]).rename(columns={"churn": table["target"]})
        table["dataset"] = server.post("/datasets", files={"file": to_csv_bytes(frame)})["id"]
    job = server.post("/jobs", body)
    assert len(job["studies"]) == 2


def test_every_code_block_is_tested():
    other_blocks = [
        (page_name, kind)
        for page_name in PAGES
        for kind, _ in find_code_blocks(page_name)
        if kind not in ("sh", "python")
    ]
    assert sorted(other_blocks) == [
        ("api.md", "json"),
        ("architecture.md", ""),  # a diagram
        ("search-spaces.md", "json"),
        ("search-spaces.md", "yaml"),
        ("use-earlier-studies.md", "json"),
    ]
