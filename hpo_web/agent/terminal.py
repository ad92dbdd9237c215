"""Detection of terminal control sequences and progress bars in a program's output."""

import re

_CONTROL_SEQUENCE = re.compile(r"\x1b\[[0-9;?]*+[A-Za-z]|\x08")
# Up to tqdm's closing statistics, such as [00:01<00:02, 9it/s, latency[ms]=3].
_PROGRESS_BAR = re.compile(r".*\[\d++:\d\d[\d:<?]*+, (?:[^\[\]]|\[[^\[\]]*+\])*+\]")
_BATCH_COUNTER = re.compile(r"(?:^|\[) *+(\d{1,15})/ *+(\d{1,15}|Unknown)\b")


def strip_control_sequences(line: str) -> str:
    """Return `line` without ANSI escape sequences and backspaces."""
    return _CONTROL_SEQUENCE.sub("", line)


def split_progress_bar(line: str) -> tuple[str, str]:
    """Return the tqdm bar that begins the line, or an empty string, and the text after it."""
    bar = match[0] if (match := _PROGRESS_BAR.match(line)) else ""
    return bar, line[len(bar) :]


def is_mid_epoch(line: str) -> bool:
    """Return whether the line has a batch counter that is short of its total, as in `5/10 - loss: 0.3`."""
    match = _BATCH_COUNTER.search(line)
    return bool(match and (match[2] == "Unknown" or int(match[1]) < int(match[2])))
