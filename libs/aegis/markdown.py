"""Untrusted words in Markdown. Code is the one place where a code host makes no link, mention or HTML of them."""

import re

# Control characters, those that XML forbids, and those that reorder the text around them.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def printable(words: str) -> str:
    return _UNSAFE.sub("\N{REPLACEMENT CHARACTER}", words.replace("\r\n", "\n"))


def code_span(words: str) -> str:
    words = " ".join(printable(words).split())
    fence = _longer_than_any_in(words, 1)
    return f"{fence} {words} {fence}"


def code_block(words: str, language: str) -> str:
    fence = _longer_than_any_in(words, 3)
    return f"{fence}{language}\n{printable(words).rstrip()}\n{fence}"


def _longer_than_any_in(words: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", words))])
