"""People, accounts, cloud resources and devices."""

import re
from collections.abc import Iterator

from aegis_knowledge.scrubbing.addresses import HEX
from aegis_knowledge.scrubbing.hosts import NAME, is_host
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
from aegis_knowledge.scrubbing.vocabulary import ORDINARY, ROLES, is_code, is_file

_UUID = rf"{HEX}{{8}}(?:-{HEX}{{4}}){{3}}-{HEX}{{12}}"
_WORD = r"(?u:\w[\w-]{0,63}+(?>\.\w[\w-]{0,63}+){0,3}+)"
_AT = re.compile(rf"(?<![\w.+-])[.+-]*+(?P<user>\w(?>[\w.+-]|(?<=\b[OoDd])'){{0,255}}+)@(?P<host>{NAME})")
# Systemd units, matrix products, digests, versions, branches, symbols and veth peers.
_NOT_A_HOST = re.compile(
    r".*\.(?:service|socket|timer|T)|sha\d+|v?\d+(?:\.\d\w*)*|main|master|latest|HEAD|[A-Z]+_[\d.]+|plt|if\d+|..?"
)
_LOGIN_LEAD = re.compile(r"\b(?:ssh|scp|sftp|rsync) [^,;]*$|://\S*$")
_ACCOUNT_WORD = re.compile(r"account|acct|owner|principal|\b(?:aws|iam)\b", re.IGNORECASE)
_AWS_RESOURCES = (
    "i|ami|vpc|vpce|subnet|sg|sgr|eni|eni-attach|vol|snap|igw|nat|rtb|acl|eipalloc|pcx|tgw|lt|cr|cb|cbo|pg|fs|fsap|fsmt"
)


def _logins(text: str) -> Iterator[Span]:
    """E-mail addresses and `user@host`."""
    for match in _AT.finditer(text):
        user, host = match["user"], match["host"]
        ending = host.rpartition(".")[2] if "." in host else ""
        is_address = host.count(".") == 3 and host.replace(".", "").isdigit()
        if user == "git" or is_code(host) or (not is_address and _NOT_A_HOST.fullmatch(host)):
            continue
        is_login = _LOGIN_LEAD.search(before(match)) or after(match).startswith((":/", ":~"))
        if ending.isalpha() and not is_login:
            yield Span(match.start("user"), match.end(), "email")
            continue
        yield Span(*match.span("user"), "user")
        if is_host(host):
            yield Span(*match.span("host"), "host")


def _is_person(match: Match) -> bool:
    name = match["user"].lower()
    is_call = re.match(r"\[|\((?!\d+\))", after(match))
    is_pair = bool(re.match(r"[a-z]+:\w", match[0]))  # as in `owner:group`
    return name not in ORDINARY and name != "root" and not (name[0].isdigit() or is_code(name) or is_call or is_pair)


def _is_named(match: Match) -> bool:
    """`Account: larkspur` is, and "take into account: the mask" is not."""
    value = match["account"]
    is_prose = value.isalpha() and match[0].endswith(" " + value) and re.match(r" [a-z]|\(", after(match))
    return value.lower() not in ROLES and len(value) > 2 and not is_prose


def _is_account_number(match: Match) -> bool:
    """Twelve digits are also a count of bytes, so an account must be spoken of nearby."""
    is_size = re.match(r" ?(?:bytes?|B|elements)\b", after(match))
    return bool(_ACCOUNT_WORD.search(f"{before(match)[-48:]} {after(match)[:32]}")) and not is_size


def _has_digit(match: Match) -> bool:
    return any(map(str.isdigit, match[match.lastgroup or 0]))


RULES: list[Rule] = [
    mentioning(
        "@",
        _logins,
    ),
    rule(
        r"(?:/(?:home\d?|homes|Users|users?|people|scratch|u)/(?:(?:users?|home)/)?|(?i:[A-Z]:\\{1,4}Users)\\{1,4}"
        rf"|/(?:torchinductor_|pytest-of-)|(?<!\w)~(?=[a-z][\w.-]{{1,32}}/))(?P<user>{_WORD})",
        lambda match: after(match).startswith(("/", "\\")) or not is_file(match["user"]),
    ),
    rule(rf"/(?:fsx|lustre|gpfs|nfs)/(?P<user>{_WORD})/", lambda match: match["user"] not in {*ROLES, "home", "users"}),
    mentioning(
        "user log owner for sudo ssh id=",
        rule(
            rf"(?:{label('user(?:[_ -]?(?:name|id))?|logname|login|owner|pguser')}{IS}|--username ++"
            rf"|(?:password|publickey|opened|closed) for (?:invalid )?(?:user )?(?=\S{{1,64}} (?:from|by))"
            rf"|{START}(?:as user |[Uu]ser (?={QUOTE})|sudo -u |ssh -l |[ug]id=\d++\())"
            rf"(?:{QUOTE})?(?P<user>{_WORD})(?![:=])",
            _is_person,
        ),
    ),
    rule(r"(?P<account>arn:aws[a-z-]{0,16}:[\w-]{1,64}:[\w-]{0,32}:(?:\d{12})?:[\w/:.@+=*-]*[\w*])"),
    rule(rf"{START}(?<!\d\.)(?P<account>\d{{12}}|\d{{4}}-\d{{4}}-\d{{4}}){END}", _is_account_number),
    mentioning(
        "account project tenant subscription org bucket aws_profile",
        rule(
            rf"(?:{label('account(?:[_ -]?(?:id|name))?|(?:project|tenant|subscription|org|organi[sz]ation)[_ -]?id')}"
            rf"{IS}|{label('project|bucket|aws_profile')}="
            rf"|--(?:account|project|subscription|bucket) ++)(?:{QUOTE})?(?P<account>{_WORD})",
            _is_named,
        ),
        rule(rf"{START}(?:projects|resourceGroups)/(?P<account>{_WORD})/(?:zones|regions|locations|providers)/"),
    ),
    rule(rf"{START}(?:s3a?|gs|az|abfss?)://(?P<account>{_WORD})"),
    rule(rf"{START}(?P<id>(?:{_AWS_RESOURCES})-(?:[0-9a-f]{{17}}|[0-9a-f]{{8}})){END}"),
    rule(rf"(?:containerd|docker|cri-o)://(?P<id>{HEX}{{12,64}}){END}"),
    # A cloud registry's path starts with its owner.
    rule(rf"(?:\.pkg\.dev|\.nebius\.cloud)/(?P<account>{_WORD})/"),
    # Nebius writes a resource's type, a region's code and a random part; Oracle's start with `ocid1`.
    rule(rf"{START}(?P<id>[a-z][a-z0-9]{{2,31}}-[a-z]\d\d[a-z0-9]{{14,20}}|ocid1\.[\w.-]{{16,}}+){END}"),
    rule(rf"{START}(?:(?P<device>(?:GPU|MIG)-{HEX}{{8}}(?:-{HEX}{{4,12}}){{0,4}})|(?P<id>{_UUID})){END}"),
    mentioning(
        "instance machine boot container cluster vm host uuid",
        rule(
            rf"{label('(?:instance|machine|boot|container|cluster|vm|host)[_ -]?id|uuid')}"
            rf"(?:{IS}| ++)(?:{QUOTE})?(?P<id>[A-Za-z0-9][\w-]{{7,127}}+)",
            _has_digit,
        ),
    ),
    mentioning(
        "serial s/n sn pdi tag",
        rule(
            rf"{label('serial(?:[_ -]?(?:number|num|no))?|s/n|sn|pdi|(?:asset|service)[_ -]?tag')}"
            rf"(?:{IS}|\.?(?: is)? ++#?)(?:{QUOTE})?(?P<device>[A-Za-z0-9][A-Za-z0-9-]{{5,63}}+)",
            _has_digit,
        ),
    ),
]
