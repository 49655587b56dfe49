"""What a rule is.

To stay linear, a pattern either starts only at the edge of a run of its own characters or bounds its repeats, and a
check looks at no more than `CONTEXT_CHARACTERS` around its match.

A group that is repeated possessively must be atomic, as in `(?>ab)*+`. Before 3.11.5, Python keeps what a plain group's
failed last try consumed.
"""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

KINDS = ("account", "device", "email", "guid", "host", "id", "ip", "key", "mac", "secret", "text", "user")
PLACEHOLDER = re.compile(rf"<(?:{'|'.join(KINDS)})-[1-9][0-9]{{0,8}}>")
HIDDEN = "\x1a"  # what rules see in place of each character of a placeholder
CONTEXT_CHARACTERS = 80

# An underscore separates, as it does in `rank0_10.1.2.3.log`, so `\b` will not do.
START = r"(?<![A-Za-z0-9])"
END = r"(?![A-Za-z0-9])"
QUOTE = r"""\\{0,3}["'`]"""  # escaped too, as in JSON inside JSON
# What joins a label to its value in shell, JSON, YAML, INI, XML and Python.
IS = rf"(?:{QUOTE}\]?)?(?:[ \t]*+(?:=>|:=|=(?!=| [A-Z_]{{2,64}}=)|:(?!:))[ \t]*+|>(?=[^<>\s]{{1,256}}</))"

Match = re.Match[str]


class Span(NamedTuple):
    start: int
    end: int
    kind: str


Rule = Callable[[str], Iterator[Span]]


def rule(pattern: str, when: Callable[[Match], object] = bool) -> Rule:
    """Removes each named group of the matches that pass `when`. A group is named for its kind: `host` or `host_2`."""
    compiled = re.compile(pattern, re.ASCII)
    kinds = {group: kind for group in compiled.groupindex if (kind := group.partition("_")[0]) in KINDS}

    def find(text: str) -> Iterator[Span]:
        for match in filter(when, compiled.finditer(text)):
            yield from (Span(*match.span(group), kind) for group, kind in kinds.items() if match[group])

    return find


def mentioning(words: str, *rules: Rule) -> Rule:
    """Runs `rules` only on a text that holds one of `words`, without which they cannot match. It saves time."""
    cues = words.split()

    def find(text: str) -> Iterator[Span]:
        if any(map(text.lower().__contains__, cues)):
            for each in rules:
                yield from each(text)

    return find


def label(words: str) -> str:
    """A pattern for `words` as the last part of a name, in snake, kebab or camel case."""
    return rf"(?:(?<![A-Za-z])|(?<=[a-z])(?=[A-Z]))(?i:{words})"


def before(match: Match) -> str:
    """The end of the line that leads up to `match`."""
    return match.string[max(0, match.start() - CONTEXT_CHARACTERS) : match.start()].rpartition("\n")[2]


def after(match: Match) -> str:
    return match.string[match.end() : match.end() + CONTEXT_CHARACTERS]
