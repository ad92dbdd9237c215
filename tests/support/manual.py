"""The manual's pages, and the examples in them."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGE_PATHS = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
PAGES = {path.name: path for path in PAGE_PATHS}


def find_code_blocks(page_name):
    """Return each fenced block of a page as (language, text). Generated pages have no runnable blocks."""
    text = PAGES[page_name].read_text()
    if text.startswith("<!-- Generated"):
        return []
    return re.findall(r"^```(\w*)\n(.*?)^```$", text, re.DOTALL | re.MULTILINE)


def find_examples(page_name, language):
    return [text for block_language, text in find_code_blocks(page_name) if block_language == language]


def list_pages_with(language):
    return [page_name for page_name in PAGES if find_examples(page_name, language)]


def find_code_spans(page_name):
    """Return the text that a page has in backticks, outside its fenced blocks."""
    prose = re.sub(r"```.*?```", "", PAGES[page_name].read_text(), flags=re.DOTALL)
    return [" ".join(span.split()) for span in re.findall(r"`([^`]+)`", prose)]
