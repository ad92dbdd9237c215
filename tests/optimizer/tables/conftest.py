"""Fixtures that write a file's content to disk and read it as a table."""

import itertools

import pytest

from optimizer.tables.reader import read_table
from optimizer.tables.schema import Reading


@pytest.fixture
def write_file(tmp_path):
    """Return a function that writes text or bytes to a new file without an extension."""
    counter = itertools.count()

    def write(content):
        path = tmp_path / f"table{next(counter)}"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def read_content(write_file):
    """Return a function that reads content with the given reading options."""
    return lambda content, **fields: read_table(write_file(content), Reading(**fields))


@pytest.fixture
def read_unambiguous(read_content):
    """Return a function that reads content and asserts that it has no blocking notice."""

    def read_and_check(content, **fields):
        table = read_content(content, **fields)
        assert [notice.message for notice in table.notices if notice.blocking] == []
        return table

    return read_and_check


@pytest.fixture
def apply_fixes(read_content, read_unambiguous):
    """Return a function that gives the message of a file's only blocking notice, and each fix's frame."""

    def read_with_fixes(content):
        (notice,) = [notice for notice in read_content(content).notices if notice.blocking]
        return notice.message, [read_unambiguous(content, **fields).frame for _, fields in notice.fixes]

    return read_with_fixes


@pytest.fixture
def to_list():
    """Return a function that converts a series to a list, with None for missing values."""
    return lambda series: series.astype(object).where(series.notna(), None).tolist()
