"""Tests of the least-recently-used cache."""

import pytest

from optimizer.lru_cache import LruCache


def test_evicts_the_least_recently_used_entry():
    cache = LruCache(max_entries=2)
    cache.put("a", 1)
    cache.put("b", 2)
    cache.get("a")
    cache.put("c", 3)
    assert [cache.get(key) for key in "abc"] == [1, None, 3]


def test_keeps_an_oversized_entry_until_the_next_is_created():
    cache = LruCache(max_bytes=4, count_bytes=len)
    cache.put("large", b"12345")
    assert cache.get("large") == b"12345"
    assert cache.get_or_create("next", lambda: cache.get("large") or b"") == b""


def test_caches_a_falsy_value():
    cache = LruCache()
    cache.get_or_create("key", lambda: False)
    assert cache.get_or_create("key", pytest.fail) is False
