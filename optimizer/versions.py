"""The versions of the files that the product writes, and of the packages that a saved model depends on."""

import platform
from collections.abc import Mapping
from importlib.metadata import PackageNotFoundError, version
from typing import Any

from optimizer.errors import InputError

# Increment a version when an older reader would misread the file.
FORMAT_VERSIONS = {"space": 1, "configuration": 1, "backup": 2, "study": 2, "model": 2}
MODEL_PACKAGES = ("hpo-web", "scikit-learn", "numpy", "scipy", "pandas", "joblib")


def check_format_version(format_name: str, format_version: Any, field: str) -> None:
    """Raise InputError for `field` unless `format_version` is a readable version of `format_name`."""
    if type(format_version) is not int or format_version < 1:
        raise InputError(
            field, f"The format of this {format_name} must be a version number, not {format_version!r}."
        )
    if format_version > FORMAT_VERSIONS[format_name]:
        raise InputError(
            field,
            f"This {format_name} has format {format_version}, from a newer hpo-web. "
            f"This installation reads up to format {FORMAT_VERSIONS[format_name]}, so upgrade it.",
        )


def _get_version(package: str) -> str | None:
    # XGBoost's build without CUDA is a separate distribution, xgboost-cpu.
    for distribution in (package, f"{package}-cpu"):
        try:
            return version(distribution)
        except PackageNotFoundError:
            continue
    return None


def get_installed_versions(*extra_packages: str) -> dict[str, str]:
    """Return the versions of Python, of the packages that every model needs, and of `extra_packages`."""
    versions = {package: _get_version(package) for package in (*MODEL_PACKAGES, *extra_packages)}
    return {"python": platform.python_version()} | {name: text for name, text in versions.items() if text}


def describe_version_changes(saved_versions: Mapping[str, str] | None) -> list[str]:
    """Return a phrase for each package whose installed version differs from `saved_versions`."""
    return [
        f"{package} {saved_version} (now {installed_version})"
        for package, saved_version in (saved_versions or {}).items()
        if package not in ("python", "hpo-web")
        and (installed_version := _get_version(package) or "not installed") != saved_version
    ]
