"""Keys, tokens and passwords: by their label, by their issuer's prefix, or by looking random."""

import re
from itertools import pairwise

from aegis_knowledge.scrubbing.rules import END, HIDDEN, IS, QUOTE, START, Match, Rule, before, label, mentioning, rule
from aegis_knowledge.scrubbing.vocabulary import CODE_ROOTS, ORDINARY

BEGIN = r"-{4,5} ?BEGIN [A-Z0-9 ]{1,40}-{4,5}"
FINISH = r"-{4,5} ?END [A-Z0-9 ]{1,40}-{4,5}"
# Random base64 changes between capitals, small letters and digits at 62% of its characters; CamelCase at about 30%.
_RANDOM_CHANGES = 0.45

# Without quotes, a value runs to a space or the next `&name=`, and leaves closing punctuation behind.
_BARE = r"""(?>[^\s"'`\\<,;&.)\]}]|\\(?!["'])|<(?!/)|[,;&.)\]}]++(?![\s"'`]|\\["']|\Z|[\w-]{1,40}=)|["'](?=\w))++"""
_VALUE = (
    r"""(?:[bf]?(?:"(?P<secret>(?>[^"\\\r\n]|\\.)*+)|'(?P<secret_2>[^'\r\n]*+)|`(?P<secret_3>[^`\r\n]*+))"""
    rf"""|\\{{1,3}}["'](?P<secret_4>(?>[^\\\r\n]|\\++(?!["']))*+)|(?P<secret_5>{_BARE}))"""
)
_KEY = r"(?:api|access|secret|private|auth|account|license|signing|encryption|master|client|app|ssh)[_ -]?key"
_ALWAYS = rf"(?i:pass(?:word|wd|phrase)|{_KEY}(?:[_-]?(?:id|data))?|authtoken)"
_USUALLY = label(r"token|secret|credentials?|(?<=_)(?:pass|pwd|pat|auth)|(?-i:(?<=[A-Z]_)KEY|Pwd)")
_SOMETIMES = label(r"key|token|secret|auth|pass|pwd|sig|signature|session(?:[_-]?id)?")
_ANY = rf"(?:{_ALWAYS}|{_USUALLY})"
# A model's tokens are not credentials.
_MODEL = "(?:[be]os|pad|unk|sep|cls|mask|per|next|first|last|stop|max|num|image)"
_MODEL_TOKEN = re.compile(rf"(?<![a-z]){_MODEL}[_ -]?$", re.IGNORECASE)
_REFERENCE = re.compile(r"\$\{?[A-Z_]+\}?|\$[({].*|\{\{.*|\{\w*\}?|<[A-Za-z_ -]+>|[*xX.…]+|[|>][+-]?|[\[{(]|%s")
_CODE = re.compile(r"[A-Za-z_][\w.]*[(\[]")
# A line whose secret is on the next one: a YAML block, a Kubernetes variable, a continued command.
CONTINUED = re.compile(rf"(?:name\W{{1,4}}\w{{0,64}}{_ANY}\W{{0,2}}|{_ANY}(?:: [|>][+-]?| \\))\s*+\Z", re.ASCII)


def _value(match: Match) -> str:
    return match[match.lastgroup] if match.lastgroup else ""


def _is_literal(match: Match) -> bool:
    """Whether the value is the secret itself, and not prose or code that fetches it."""
    value = _value(match)
    if value.lower() in ORDINARY or _REFERENCE.fullmatch(value):
        return False
    if match.lastgroup != "secret_5":
        return True
    is_call = _CODE.match(value) and (match[0].endswith(" = " + value) or not any(map(str.isdigit, value)))
    return not (is_call or ("." in value and value.partition(".")[0] in CODE_ROOTS))


def _is_opaque(match: Match, length: int = 6) -> bool:
    value = _value(match)
    mixed = any(map(str.isdigit, value)) and any(map(str.isalpha, value))
    return (
        len(value) >= length and mixed and not re.search(rf"[\s={HIDDEN}].", value.rstrip("=")) and _is_literal(match)
    )


def _is_credential(match: Match) -> bool:
    value = _value(match)
    if _MODEL_TOKEN.search(before(match)[-8:]) or (value.isdigit() and len(value) < 8):
        return False
    # `token = offsets` is code and "secret: mounted" is prose, while `api_token: letters` is neither.
    is_loose = match.lastgroup == "secret_5" and match[0].endswith(" " + value) and not before(match)[-1:].strip()
    return _is_opaque(match) or (_is_literal(match) and not (is_loose and len(value) < 12))


def _is_argument(match: Match) -> bool:
    return _is_literal(match) and not re.match(rf"--{_MODEL}[_-]token", match[0])


def _is_random(match: Match) -> bool:
    value = match["secret"]
    classes = ["0" if c.isdigit() else "A" if c.isupper() else "a" for c in value if c.isalnum()]
    changes = sum(left != right for left, right in pairwise(classes))
    is_worded = sum(map(len, re.findall(r"[a-z]{4,}|[/_-]", value))) > len(value) * 0.4
    is_symbol = value.startswith("_Z")
    mixed = min(classes.count("A"), classes.count("a")) >= len(value) / 6
    return mixed and changes >= _RANDOM_CHANGES * len(value) and not (is_worded or is_symbol)


RULES: list[Rule] = [
    rule(rf"(?P<key>{BEGIN}(?>[^-]|(?!{BEGIN}|{FINISH})-)*+{FINISH})"),
    # A block that was cut short ends with its last line of base64.
    rule(rf"(?P<key>{BEGIN}(?>\s++[A-Za-z0-9+/=]{{16,}}+)*+(?:\s++[A-Za-z0-9+/]++=++(?!\S))?)"),
    rule(
        r"(?:ssh-(?:rsa|dss|ed25519)|ecdsa-sha2-nistp\d{3}) (?P<key>AAAA[\w+/=]++)|SHA256:(?P<key_2>[\w+/]{43})(?!\w)"
    ),
    rule(
        rf"{START}(?P<secret>(?:AKIA|ASIA|AROA|AIDA)[A-Z0-9]{{16}}{END}"
        r"|(?:gh[pousr]|hf|npm|[sr]k_(?:live|test))_[A-Za-z0-9]{20,}+"
        r"|(?:github_pat_|glpat-|xox[a-z]-|tvly-|nvapi-|pypi-AgE|dckr_pat_|AIza|ya29\.)[\w-]{10,}+|sk-[\w-]{20,}+"
        r"|eyJ[\w-]{8,}+(?:\.[\w-]++){0,4})"
    ),
    rule(r"/(?:services(?=/T[A-Z0-9]{8})|api/webhooks)/(?P<secret>[\w/-]++)"),
    rule(r'://(?:(?P<user>[^\s/:"]*+):(?P<secret>[^\s/"]*)|(?!git@)(?P<user_2>[^\s/:"]+))@'),
    # A password may hold a slash, though what follows a port's number is a path.
    rule(r'://(?P<user>[\w.-]*+):(?!\d{1,5}[/,?])(?P<secret>[^\s"/]{0,128}+/[^\s"@]{0,128}+)@'),
    mentioning(
        "-u login sshpass authorization bearer cookie",
        rule(rf"{START}(?:-u|--user)[ =](?:{QUOTE})?(?P<user>[A-Za-z][\w.@-]{{0,63}}+):(?P<secret>{_BARE})"),
        rule(rf"{START}(?:sshpass|login(?: [^\s]{{1,128}}+){{0,4}}?) -p ?{_VALUE}", _is_literal),
        rule(r"wandb login (?:--\w++ )?(?P<secret>[\w-]{16,}+)"),
        rule(rf"{START}login \S{{1,128}}+\s++password (?P<secret>\S++)"),
        rule(
            rf"(?i:authorization){IS}(?:{QUOTE})?(?>[A-Za-z]{{3,9}} ++)?+(?P<secret>[\w+/=.~-]{{3,}}[\w=])", _is_literal
        ),
        rule(
            rf"{START}(?i:bearer) ++(?P<secret>[\w+/=.~-]{{5,}}[\w=])", lambda m: _is_opaque(m) or len(m["secret"]) > 15
        ),
        rule(r"(?i:cookie): ++(?P<secret>[\w-]{1,64}=[^\s;\"']++(?>; [\w-]{1,64}=[^\s;\"']++)*+)"),
    ),
    mentioning(
        "pass key token secret credential pwd _pat auth sig session",
        rule(rf"{_ALWAYS}{IS}{_VALUE}", _is_literal),
        rule(rf"{_USUALLY}{IS}{_VALUE}", _is_credential),
        rule(rf"{_SOMETIMES}(?:{IS}| ++(?:is )?)(?:{QUOTE})?(?P<secret>[A-Za-z0-9+/%-]{{16,}}+=*+)(?!\w)", _is_opaque),
        rule(rf"(?<![\w-])--[a-z_-]{{0,32}}{_ANY}(?: ++\\\r?\n)?[ \t]++(?!-){_VALUE}", _is_argument),
        rule(rf"(?:{_ALWAYS}|{label('token|secret')}) ++(?:(?:is|was|to) ++)?(?=\S{{0,64}}\d){_VALUE}", _is_opaque),
        rule(rf"{_ANY}(?:{QUOTE})?,?\s++(?:{QUOTE})?value{IS}{_VALUE}", _is_literal),
        rule(rf"{_ANY}: [|>][+-]?\r?\n[ \t]++(?P<secret>[^\r\n]++)"),
    ),
    rule(r"(?<![\w+/-])(?P<secret>[\w+/-]{32,}+={0,2})", _is_random),
]
