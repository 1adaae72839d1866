"""Parses the repository's Markdown pages into code blocks, links and anchors."""

import re
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[1]
PAGES = sorted(
    path.relative_to(ROOT).as_posix()
    for pattern in ("*.md", "docs/**/*.md", "examples/*.md")
    for path in ROOT.glob(pattern)
)


class CodeBlock(NamedTuple):
    language: str
    title: str | None
    code: str
    location: str


def read_page(page):
    return (ROOT / page).read_text("utf-8")


def parse_page(page):
    return MarkdownIt("commonmark").enable("table").parse(read_page(page))


def extract_code_blocks(page):
    fences = [(token, *token.info.partition(" title=")) for token in parse_page(page) if token.type == "fence"]
    return [
        CodeBlock(language, title or None, token.content, f"{page}, line {token.map[0] + 1}")
        for token, language, _, title in fences
    ]


def extract_links(page):
    inline = (child for token in parse_page(page) for child in token.children or ())
    return [child.attrs.get("href") or child.attrs["src"] for child in inline if child.type in ("link_open", "image")]


def extract_anchors(page):
    """Return the anchors that GitHub generates from the page's headings."""
    tokens = parse_page(page)
    titles = (title.content for previous_token, title in pairwise(tokens) if previous_token.type == "heading_open")
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}
