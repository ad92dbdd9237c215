"""The sample datasets match their descriptions."""

import pytest

from optimizer.errors import InputError
from optimizer.tables.samples import SAMPLES, generate_sample_file


@pytest.mark.parametrize("name", [name for name, sample in SAMPLES.items() if sample.extension == "csv"])
def test_sample_reads_without_notices_and_matches_summary(read_content, name):
    table = read_content(generate_sample_file(name))
    *features, target = table.columns
    assert table.notices == []
    assert {column.kind for column in features} == {"number"}
    assert target.name == SAMPLES[name].target
    assert target.kind == ("number" if name in ("diabetes", "uneven_noise") else "category")
    assert f"{len(table.frame):,} rows" in SAMPLES[name].summary


def test_unknown_sample_is_rejected():
    with pytest.raises(InputError, match="Choose from"):
        generate_sample_file("files")
