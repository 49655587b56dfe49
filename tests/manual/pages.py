"""The manual, as Markdown reads it."""

import re

from markdown_it import MarkdownIt

from targets import ROOT

PAGES = {str(path.relative_to(ROOT)): path for path in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]}


def tokens(path):
    for token in MarkdownIt().enable("table").parse(path.read_text(encoding="utf-8")):
        yield token
        yield from token.children or ()


def scripts(page):
    """Its blocks of shell. In a console's, only what follows a prompt."""
    for token in tokens(PAGES[page]):
        if token.type == "fence" and token.info == "sh":
            yield token.content.replace("\\\n", "")
        elif token.type == "fence" and token.info == "console":
            yield "\n".join(re.findall(r"^\$ (.*)", token.content, re.M))


def script(page, words):
    return next(text for text in scripts(page) if words in text)
