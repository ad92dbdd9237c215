"""Tests that constraints.txt agrees with pyproject.toml on every supported Python and platform."""

import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
PYTHON_VERSIONS = [text.split()[-1] for text in PROJECT["classifiers"] if "Python :: 3." in text]


@pytest.mark.parametrize("platform", ["linux", "darwin"])
@pytest.mark.parametrize("python_version", PYTHON_VERSIONS)
def test_each_requirement_has_one_pin_that_satisfies_it(python_version, platform):
    environment = {
        "python_version": python_version,
        "python_full_version": f"{python_version}.0",
        "sys_platform": platform,
    }

    def parse_requirements(lines):
        requirements = map(Requirement, lines)
        return [item for item in requirements if not item.marker or item.marker.evaluate(environment)]

    pins = parse_requirements((ROOT / "constraints.txt").read_text().splitlines())
    extras = [line for lines in PROJECT["optional-dependencies"].values() for line in lines]
    for requirement in parse_requirements(PROJECT["dependencies"] + extras):
        (pin,) = [pin for pin in pins if pin.name == canonicalize_name(requirement.name)]
        assert str(pin.specifier).removeprefix("==") in requirement.specifier, f"{pin} against {requirement}"
