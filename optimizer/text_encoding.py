"""Decoding of the text files that users provide: tables, space files and other tools' exports."""

import codecs

from charset_normalizer import from_bytes

from optimizer.errors import InputError


def detect_encoding(data: bytes, legacy_encoding: str = "cp1252") -> str | None:
    """Return the codec name of UTF-8, UTF-16 or `legacy_encoding`, or None if none decodes `data`."""
    # The library's own threshold and ranking reject valid UTF-8 that contains unusual symbols.
    matches = from_bytes(
        data, cp_isolation=["utf_8", "utf_16", legacy_encoding], threshold=100, preemptive_behaviour=False
    )
    best_match = min(matches, key=lambda match: not match.encoding.startswith("utf"), default=None)
    return None if best_match is None else codecs.lookup(best_match.encoding).name


def decode_text(data: bytes, field: str) -> str:
    """Decode `data` and remove its byte order mark.

    Raises:
        InputError: For `field`, if `data` is not UTF-8, UTF-16 or cp1252.
    """
    if (encoding := detect_encoding(data)) is None:
        raise InputError(field, "The file is not text in UTF-8, UTF-16 or cp1252. Save it as UTF-8.")
    return data.decode(encoding).removeprefix("\ufeff")
