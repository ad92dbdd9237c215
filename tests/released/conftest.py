"""The fixture that extracts the stored data of each released version."""

import tarfile
from pathlib import Path

import pytest

ARCHIVES = sorted(Path(__file__).parent.glob("*.tar.xz"))


@pytest.fixture(scope="session", params=ARCHIVES, ids=lambda path: path.name.split(".")[0])
def released(request, tmp_path_factory):
    """The directory with one release's stored data. `generate.py` describes its contents."""
    directory = tmp_path_factory.mktemp("released")
    with tarfile.open(request.param) as archive:
        archive.extractall(directory, filter="data")
    return directory
