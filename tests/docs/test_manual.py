"""Tests that every page, file, variable, command and option that the manual names exists."""

import ast
import re
import shlex
import tomllib

import pytest
import yaml

from hpo_web.cli import main
from scripts.generate_reference import render_docstring, render_pages
from tests.support.manual import PAGE_PATHS, PAGES, ROOT, find_code_spans, find_examples

SOURCE_PATHS = [
    path for package in ("hpo_web", "optimizer", "benchmarks") for path in (ROOT / package).rglob("*.py")
]
for_each_page = pytest.mark.parametrize("name", PAGES)


def find_anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@for_each_page
def test_link_targets_exist(name):
    page = PAGES[name]
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in find_anchors(target), f"{path}#{anchor}"


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    paths = [page.relative_to(ROOT).as_posix() for page in ROOT.glob("docs/**/*.md")]
    assert [path for path in paths if f"({path})" not in readme] == []


def test_page_names_are_unique():
    """The tests find pages by file name, so a duplicate name would go unchecked."""
    assert list(PAGES.values()) == PAGE_PATHS


def test_pages_named_in_the_source_exist():
    source_text = "".join(path.read_text() for path in [*SOURCE_PATHS, ROOT / "docker-compose.yml"])
    paths = set(re.findall(r"\bdocs/[\w/-]+\.md", source_text))
    assert paths
    assert [path for path in paths if not (ROOT / path).exists()] == []


def test_generated_pages_are_up_to_date():
    for path, expected_text in render_pages().items():
        assert path.read_text(encoding="utf-8") == expected_text, f"{path.name} is stale: run `make docs`."


def test_docstring_sections_become_markdown():
    [function] = ast.parse('''
def scale(value):
    """Scale a value.

    Args:
        value: The number
            to scale.
        **options: Unused.

    Returns:
        The scaled
        value.

    Raises:
        ValueError: If `value` is negative.
    """
''').body
    assert list(render_docstring(function)) == [
        "Scale a value.",
        "**Args:**",
        "- `value`: The number to scale.\n- `**options`: Unused.",
        "**Returns:** The scaled value.",
        "**Raises:**",
        "- `ValueError`: If `value` is negative.",
    ]


@for_each_page
def test_source_files_exist(name):
    directories = [ROOT / directory for directory in ("", "hpo_web", "optimizer", "templates")]
    paths = [span for span in find_code_spans(name) if re.fullmatch(r"[\w/]+/\w+\.(py|js|html)", span)]
    assert [path for path in paths if not any((directory / path).exists() for directory in directories)] == []


def test_documented_variables_match_source():
    def find_variables(paths):
        return {name for path in paths for name in re.findall(r"\bHPO_WEB_[A-Z_0-9]+", path.read_text())}

    assert find_variables(PAGES.values()) == find_variables([*SOURCE_PATHS, ROOT / "docker-compose.yml"])


def check_hpo_web(words):
    if words and not words[0].startswith("-"):
        options = {flag for option in main.commands[words[0]].params for flag in option.opts}
        arguments = words[: words.index("--")] if "--" in words else words
        assert {word for word in arguments if word.startswith("--")} <= {*options, "--help"}


def check_make(words):
    rules = re.findall(r"^([\w. -]+):(?!=)", (ROOT / "Makefile").read_text(), re.MULTILINE)
    assert {word for word in words if "=" not in word} <= set(" ".join(rules).split())
    if words[0] == "run":
        check_hpo_web(["serve", *" ".join(words[1:]).removeprefix("ARGS=").split()])


def check_pip(words):
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    assert words[0] == "install"
    assert set(re.findall(r"\w+", words[-1].removeprefix("."))) <= extras.keys()


def check_docker(words):
    services = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]
    match words:
        case ["compose", "up", "--detach", "--scale", service]:
            assert service.partition("=")[0] in services
        case ["compose", "cp", source, _]:
            assert source.partition(":")[0] in services
        case ["compose", "exec", service, "hpo-web", *command]:
            assert service in services
            check_hpo_web(command)
        case _:
            pytest.fail(f"No check is defined for docker {words}")


def check_python(words):
    if words[0] == "-m":
        module_path = ROOT / words[1].replace(".", "/")
        assert module_path.with_suffix(".py").exists() or (module_path / "__main__.py").exists(), words[1]


CHECKS_BY_PROGRAM = {
    "hpo-web": check_hpo_web,
    "python": check_python,
    "make": check_make,
    "pip": check_pip,
    "docker": check_docker,
}


@for_each_page
def test_documented_commands_and_options_exist(name):
    lines = [line for block in find_examples(name, "sh") for line in block.splitlines()]
    for line in lines + [span for span in find_code_spans(name) if span.split()[0] in CHECKS_BY_PROGRAM]:
        program, *words = shlex.split(re.sub(r"^[A-Z_]+=\S+ |\[(?=--)|(?<=[A-Z])\]", "", line), comments=True)
        if program in CHECKS_BY_PROGRAM and words:
            CHECKS_BY_PROGRAM[program](words)
