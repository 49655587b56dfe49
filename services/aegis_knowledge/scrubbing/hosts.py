"""Host names. A bare one has no reliable shape, so most rules go by what surrounds it."""

import re
from collections.abc import Iterator

from aegis_knowledge.scrubbing.known import MAX_NAME_CHARACTERS
from aegis_knowledge.scrubbing.rules import (
    END,
    IS,
    QUOTE,
    START,
    Match,
    Rule,
    Span,
    after,
    before,
    label,
    mentioning,
    rule,
)
from aegis_knowledge.scrubbing.vocabulary import (
    CODE_ROOTS,
    DOMAIN_ENDINGS,
    ORDINARY,
    is_code,
    is_file,
    is_product,
    is_public,
)

_EDGE = r"(?<![\w.-])"
_PART = r"[A-Za-z0-9]\w{0,63}+(?>-{1,2}\w{1,63}+){0,15}+"
NAME = rf"{_PART}(?>\.{_PART}){{0,15}}+"
# Slurm folds names into ranges: `gpu-[01-04,07]`.
_NAMES = rf"{NAME}(?:-?\[\d[\d,-]{{0,255}}+\])?"
_ITEM = rf"(?:{QUOTE})?{_NAMES}(?::\d++)?"
_LIST = rf"\[ ?{_ITEM}(?>(?:{QUOTE})?, ?{_ITEM})*+|{_ITEM}(?>,{_NAMES}(?::\d++)?(?![=\w]))*+"
_LABEL = r"[A-Za-z0-9][A-Za-z0-9-]{0,62}+"
_DOTTED = re.compile(rf"(?<![A-Za-z0-9%])(?<![A-Za-z0-9]-){_LABEL}(?>\.{_LABEL})++")
_NUMBERED = re.compile(r"[a-z][a-z0-9-]*(?:\d|-\[[\d,-]+\]|\[[\d,-]+\])[a-z0-9-]*(?:\.[a-z][a-z0-9-]*)*", re.IGNORECASE)
_PROSE = re.compile(r" (?:\d|[a-z]++(?![:=]))|[(\[]")


def is_host(name: str) -> bool:
    """Whether `name` identifies a machine, given that it stands where a host does."""
    return any(map(str.isalpha, name)) and name.lower() not in ORDINARY and not (is_code(name) or is_public(name))


def _is_numbered(name: str) -> bool:
    """Whether `name` is shaped like a machine's, for places where other words stand too."""
    is_shaped = 2 < len(name) <= MAX_NAME_CHARACTERS and _NUMBERED.fullmatch(name)
    return bool(is_shaped) and not (is_file(name) or is_product(name) or is_public(name))


def _named(match: Match) -> bool:
    return is_host(match["host"])


def _numbered(match: Match) -> bool:
    return _is_numbered(match["host"])


def _starts_a_log_line(match: Match) -> bool:
    name = match["host"]
    is_container = len(name) == 12 and name.isdigit()
    return _is_numbered(name) or is_container or (is_host(name) and not is_file(name) and after(match)[0] != "]")


def _listed(lead: str, *, certain: bool) -> Rule:
    """Removes the hosts after `lead`. Unless it is `certain` that hosts follow, only numbered names count."""
    compiled, names = re.compile(rf"(?:{lead})(?P<list>{_LIST})", re.ASCII), re.compile(_NAMES, re.ASCII)

    def find(text: str) -> Iterator[Span]:
        for match in compiled.finditer(text):
            # "Copy to host: takes 3 ms" and `host = lookup(rank)` name nothing.
            is_loose = text[match.start("list") - 1] == " "
            is_prose = is_loose and match["list"].isalpha() and _PROSE.match(after(match))
            for name in names.finditer(text, *match.span("list")):
                if _is_numbered(name[0]) or (certain and is_host(name[0]) and not is_prose):
                    yield Span(*name.span(), "host")

    return find


def _qualified(text: str) -> Iterator[Span]:
    """Dotted names that end as a domain does, or start as a machine's name does."""
    for match in _DOTTED.finditer(text):
        parts = match[0].lower().split(".")
        in_file = is_file(match[0])
        if in_file or parts[-1].isdigit():
            parts.pop()
        elif parts[-1].partition("-")[0] in DOMAIN_ENDINGS:
            parts[-1] = parts[-1].partition("-")[0]
        name = ".".join(parts)
        if len(parts) < 2 or is_public(name) or after(match).startswith("("):
            continue
        is_plain = name.replace(".", "").isalpha()
        if parts[-1] in DOMAIN_ENDINGS:
            is_attribute = parts[0] in CODE_ROOTS or len(parts[0]) == 1 or (in_file and len(parts) == 2)
            is_quantity = len(parts) == 2 and parts[0].isdigit()
            found = parts[-1] in ("com", "example") or not ((is_plain and is_attribute) or is_quantity)
        else:
            found = len(parts) > 2 and "-" in parts[0] and not in_file and _is_numbered(name)
        if found:
            yield Span(match.start(), match.start() + len(name), "host")


def _starts_a_message(match: Match) -> bool:
    return _numbered(match) or (match["host"].isalpha() and bool(re.match(r" [A-Z*\[]", after(match))))


_HOST_LABEL = label(
    r"host(?:[_ -]?name)?s?|fqdn|node[_-]?(?:name|list)|(?:master|head|server|remote|peer|local)[_-]?addr(?:ess)?"
    r"|rdzv[_-]endpoint|nccl_comm_id|(?:batch|submit|pg)host|nodeaddr"
)
_MACHINE = label(r"(?:host(?:name)?|node|machine|server|peer|worker|pod|instance|endpoint|addr(?:ess)?|master)s?")
_COMMAND = rf"{START}(?:ssh|ping|drain|cordon|uncordon|nslookup|traceroute|telnet|-w|-H)"
_PREPOSITION = rf"{START}(?i:on|from|to|at|reach|between|and)"
_SSH_TAIL = r"(?=: Name|: Temp| port \d| closed|' \((?:ED|EC|RSA))"
_SYSLOG_TIME = r"\d\d:\d\d:\d\d(?:[.,]\d{1,9})?(?:Z|[+-]\d\d:?\d\d)?"

RULES: list[Rule] = [
    _qualified,
    # Clouds name a machine after its address.
    rule(rf"{START}(?P<host>(?:ip|ec2)(?:-\d{{1,3}}){{4}}|(?:10|172|192)(?:-\d{{1,3}}){{3}}){END}"),
    rule(
        rf"://(?:[^\s/]{{0,512}}@)?(?P<host>{NAME})",
        lambda match: _named(match) and not before(match).endswith(("file", "unix", "hf", "docker", "sqlite")),
    ),
    # NCCL, UCX and libfabric write `host:pid:tid`; Open MPI writes `[host:pid]`.
    rule(rf"{_EDGE}(?P<host>{NAME}):\d++ ?:\d++(?=\]| {{1,32}}(?:\[\d|NCCL))", _starts_a_log_line),
    rule(rf"\[(?P<host>{NAME}):\d{{4,7}}\]", _starts_a_message),
    rule(rf"{_EDGE}(?<!/)(?P<host>{NAME})(?::\d{{4,5}}{END}|<\d{{1,5}}>| port \d\d| slots=)", _numbered),
    rule(
        rf"{_SYSLOG_TIME} (?P<host>{NAME}) (?:kernel|[a-z][\w.-]{{0,63}}\[\d++\]):",
        lambda match: _named(match) and not match["host"].isupper(),
    ),
    # nccl-tests' list of ranks, Slurm's errors, `uname -a`, and a socket's address in Python.
    rule(rf"Pid ++\d++ on ++(?P<host>{NAME}) ++device"),
    rule(rf"(?:srun: error: |(?:JOB|STEP) [\d.]++ ON )(?P<host>{_NAMES})(?:: task| CANCELLED)"),
    rule(rf"Linux (?P<host>{NAME}) \d++\.\d++\.\d", lambda match: _named(match) and match["host"] != "version"),
    rule(rf"\((?:{QUOTE})?(?P<host>{NAME})(?:{QUOTE})?, \d{{4,5}}\)", _numbered),
    mentioning(
        "host fqdn node addr rdzv comm_id",
        _listed(rf"{_HOST_LABEL}{IS}|--(?:hosts?|hostname|nodelist|master[_-]addr|rdzv[_-]endpoint) ++", certain=True),
    ),
    rule(
        rf"(?:resolve host(?:name)?|connect to host|Connection to|added) (?:{QUOTE})?(?P<host>{NAME}){_SSH_TAIL}",
        _named,
    ),
    rule(rf"\[(?P<host>{NAME})\]:\d{{2,5}}{END}(?![:.])", _numbered),
    _listed(rf"(?:{_MACHINE}(?:{IS}|/| ++(?:named |is )?)|{_COMMAND} ++)(?!{_MACHINE}[ /=:])", certain=False),
    rule(rf"{_PREPOSITION} (?P<host>[a-z][a-z-]{{1,40}}-\d{{2,4}})(?![\w-]|\.\d)", _numbered),
    # torchrun calls an agent `host_pid_id`.
    rule(r"node '(?P<host>[A-Za-z0-9.-]{1,253}+)_\d++_\d++'"),
    rule(rf"{_EDGE}(?P<host>(?:gke|gk3|aks)(?>-[a-z0-9]{{1,40}}+){{3,12}}+)", _numbered),
    # Names that say what they are: `gpu-node-7`, `worker-0`, `dgx042`.
    rule(
        rf"{_EDGE}(?P<host>(?:[a-z][a-z0-9]{{0,20}}-){{0,4}}"
        r"(?:(?:node|host|worker|login|compute)(?:-[a-z]{0,4}\d{1,5}|\d{2,5})|(?:gpu|dgx|hgx)-?\d{2,5})"
        r"(?:-\d{1,5}){0,3})(?![\w-]|\.\d)"
    ),
]
