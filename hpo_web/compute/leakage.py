"""Detects test leakage: a past study that trained or validated on the test rows of a new one."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from hpo_web.compute.messages import SplitTable
from hpo_web.compute.stored_tables import get_columns, load_frames
from optimizer.lru_cache import LruCache
from optimizer.workflows.planning import overlap, planner
from optimizer.workflows.planning.splits import DataSplit

_overlap_cache = LruCache[bool](max_entries=1_000)  # the study form repeats the check on every edit


def _get_content_hash(table: SplitTable) -> str:
    """Return the hash of the table's content, which is the suffix of its stored file's name."""
    return table.files.table.name.rpartition("-")[2]


@dataclass
class HeldOutRows:
    """The test rows of a new study."""

    table: SplitTable

    @cached_property
    def _indices(self) -> np.ndarray:
        return DataSplit.from_bytes(self.table.split).test

    @cached_property
    def _frames(self) -> tuple[pd.DataFrame, pd.DataFrame | None]:
        return load_frames(self.table.files)

    @cached_property
    def _rows(self) -> pd.DataFrame:
        return planner.append_test_rows(*self._frames).iloc[self._indices]

    def is_seen_by(self, source: SplitTable | None) -> bool:
        """Return whether `source` trained or validated on any of these rows.

        Missing or damaged files also give True, since leakage then cannot be ruled out.
        """
        if source is None:
            return True
        table_keys = (
            (_get_content_hash(table), hash(table.split), table.target) for table in (source, self.table)
        )
        key = (self.table.files.test_file, repr(self.table.files.test_reading_overrides), *table_keys)
        try:
            return _overlap_cache.get_or_create(key, lambda: self._has_overlap(source))
        except (OSError, ValueError):
            return True

    def _has_overlap(self, source: SplitTable) -> bool:
        new_table, source_indices = self.table, DataSplit.from_bytes(source.split).rows
        if _get_content_hash(source) == _get_content_hash(new_table) and not new_table.files.test_file:
            return bool(np.isin(self._indices, source_indices).any())
        new_columns, source_columns = get_columns(new_table.files), get_columns(source.files)

        def read_source_columns(column_names: list[str]) -> pd.DataFrame:
            return pd.read_parquet(source.files.table, columns=column_names)

        def has_shared_rows(column_pairs: dict[str, str]) -> bool:
            frame = read_source_columns(list(set(column_pairs.values()))).iloc[np.sort(source_indices)]
            source_rows = frame[list(column_pairs.values())].set_axis(list(column_pairs), axis=1)
            targets = [
                name
                for name, source_name in column_pairs.items()
                if name == new_table.target or source_name == source.target
            ]
            column_count = min(
                sum(not column.left_out for column in columns) for columns in (new_columns, source_columns)
            )
            return overlap.has_shared_rows(self._rows[list(column_pairs)], source_rows, targets, column_count)

        column_pairs = overlap.pair_columns(new_columns, source_columns, self._rows, read_source_columns)
        if column_pairs and has_shared_rows(column_pairs):
            return True
        table, test_frame = self._frames
        test_source = table if test_frame is None else test_frame
        available_columns = [column for column in new_columns if column.name in test_source]
        low_cardinality_pairs = overlap.pair_low_cardinality_columns(
            available_columns, source_columns, test_source, read_source_columns
        )
        has_new_pairs = not low_cardinality_pairs.items() <= column_pairs.items()
        return has_new_pairs and has_shared_rows(low_cardinality_pairs)
