"""Reading of a text stream in blocks of complete records, so that only one block is held as a string."""

import io
import re
from collections.abc import Iterable, Iterator

from optimizer.errors import InputError

BLOCK_SIZE = 2**22  # characters
MAX_LINE_LENGTH = 2**24

Block = tuple[int, str]  # the number of its first line, and the text of complete lines


def read_blocks(stream: io.TextIOWrapper) -> Iterator[Block]:
    """Yield the blocks of `stream`, whose error handler should be `surrogateescape`.

    Raises:
        InputError: If a line is longer than `MAX_LINE_LENGTH`, or is not in the stream's encoding.
    """
    line, block_size = 1, BLOCK_SIZE
    try:
        while text := stream.read(block_size):
            parts = [text, stream.readline(MAX_LINE_LENGTH)]
            quote_count = sum(part.count('"') for part in parts if '"' in part)
            remaining_size = BLOCK_SIZE
            # An odd count means that the block would end inside a quoted cell.
            while quote_count % 2 and remaining_size > 0 and (part := stream.readline(MAX_LINE_LENGTH)):
                parts.append(part)
                quote_count += part.count('"')
                remaining_size -= len(part)
            text = "".join(parts)
            line_count = text.count("\n")
            if max(map(len, parts[1:])) == MAX_LINE_LENGTH:
                raise InputError(
                    "file", f"Line {line + line_count} is longer than {MAX_LINE_LENGTH:,} characters."
                )
            if not text.isascii() and (surrogate := re.search("[\ud800-\udfff]", text)):
                line += text.count("\n", 0, surrogate.start())
                raise InputError(
                    "encoding", f"Line {line} is not {stream.encoding} text. Specify the file's encoding."
                )
            yield line, text
            line += line_count
            # A block of a wide table needs enough rows to amortize the cost of one array per column.
            block_size = min(max(BLOCK_SIZE, 300 * len(text) // (line_count + 1)), 8 * BLOCK_SIZE)
    except UnicodeError:
        raise InputError(
            "encoding", f"The file is not {stream.encoding} text. Specify its encoding."
        ) from None


def skip_to_line(blocks: Iterable[Block], first_line: int) -> Iterator[Block]:
    """Yield `blocks` without the lines before `first_line`."""
    for line, text in blocks:
        skip_count = first_line - line
        if skip_count <= 0:
            yield line, text
        elif len(parts := text.split("\n", min(skip_count, len(text)))) > skip_count and parts[-1]:
            yield first_line, parts[-1]
