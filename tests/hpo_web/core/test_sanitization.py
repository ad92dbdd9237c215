"""Tests the sanitization of values before they are stored."""

import numpy as np

from hpo_web.core.sanitization import sanitize_json


def test_sanitize_json_replaces_unstorable_values():
    raw_value = {"a\0": [np.float32(0.5), float("inf"), (np.int64(2), "\ud800")], 3: np.nan}
    assert sanitize_json(raw_value) == {"a\ufffd": [0.5, None, [2, "?"]], "3": None}
