"""Tests of the catalogs' import paths, which the type checker cannot verify."""

import importlib
import pkgutil

import pytest

import optimizer.catalog
from optimizer.catalog.entries import Catalog

CATALOGS = {
    name: value
    for module in pkgutil.iter_modules(optimizer.catalog.__path__, "optimizer.catalog.")
    for name, value in vars(importlib.import_module(module.name)).items()
    if isinstance(value, Catalog)
}


@pytest.mark.parametrize(
    ("catalog_name", "entry_name"),
    [(catalog_name, entry_name) for catalog_name, catalog in CATALOGS.items() for entry_name in catalog],
)
def test_entry_loads_its_implementation(catalog_name, entry_name):
    entry = CATALOGS[catalog_name][entry_name]
    if entry.missing_extra_message:
        pytest.skip(entry.missing_extra_message)
    assert callable(entry.load_implementation())
