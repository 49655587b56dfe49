"""Network and hardware addresses, told apart from the versions, times and PCI addresses that they resemble."""

import re
from ipaddress import IPv6Address

from aegis_knowledge.scrubbing.rules import END, IS, QUOTE, START, Match, Rule, after, before, label, mentioning, rule

HEX = "[0-9A-Fa-f]"
_OCTET = r"(?:25[0-5]|2[0-4]\d|[01]?\d?\d)"
# The same on every network: unspecified, loopback, masks, and the clouds' metadata service.
_UNIVERSAL = re.compile(r"0\.0\.0\.0|127\..*|255\.(?:255|0)\..*|169\.254\.169\.254")
_NEVER_A_VERSION = re.compile(r"192\.168\.|172\.(?:1[6-9]|2\d|3[01])\.")
_SMALL_NUMBERS = re.compile(r"(?!10\.)[12]?\d\.[1-3]?\d\.[1-3]?\d\.")
# CUDA's libraries are numbered so, and no cloud hands out these addresses.
_CUDA_VERSION = re.compile(r"(?:9|1[123])\.\d\.\d\.")
# cuRAND and TensorRT are at version 10, which is also the commonest private network.
_VERSION_LEAD = re.compile(
    r"(?:version|\bver|_ver|firmware|\bfw|cublas|cudnn|cufft|curand|cusolver|cusparse|cutensor|tensorrt|ofed)"
    r"""(?:[-_]cu\d+)?(?>[ \t"'`:=(\\-]|\bis\b)*+$|\w[=~<>!]=$|\.so\.$|(?<![a-z])v$""",
    re.IGNORECASE,
)
_VERSION_TAIL = re.compile(r"\+[a-z]|\.(?:post|dev)\d|-\d+(?:ubuntu|\+|\.el)|-(?:py3|cp3)")
_SOFTWARE = re.compile(
    r"version|(?:up|down)grad|releas|install|pinn|roll(?:ed)? ?back|driver|firmware|wheel|package|\blib|cuda|cudnn"
    r"|cublas|cufft|cusolver|cusparse|nccl(?! info| warn)|nvidia|nsight|ofed|rocm|torch|triton|flash.attn|bios",
    re.IGNORECASE,
)
_NETWORK_LEAD = re.compile(
    r"(?:addr|address|\bip|ipv4|inet|host|node|peer|server|gateway|endpoint|dns|\bvia|\bsrc|\bdst|ssh|ping|reach|\bat"
    r"""|\bon|(?:connect|rout|sen[dt]|bind|bound|resolv|packet|repl)\w* (?:to|from))[ \t"'`:=(\[\\]*+$|(?:@|//|\d:)$""",
    re.IGNORECASE,
)
_NETWORK_TAIL = re.compile(r"[:<]\d|/\d\d?\b| port\b")


def _is_ipv4(match: Match) -> bool:
    quad = match["ip"]
    if _UNIVERSAL.fullmatch(quad):
        return False
    lead, tail = before(match), after(match)
    if _NEVER_A_VERSION.match(quad) or _NETWORK_TAIL.match(tail):
        return True
    if _VERSION_TAIL.match(tail) or _VERSION_LEAD.search(lead[-32:]):
        return False
    # In doubt it is an address: a lost version costs less than a leak.
    may_be_version = _CUDA_VERSION.match(quad) or (_SMALL_NUMBERS.match(quad) and _SOFTWARE.search(lead + tail))
    return not may_be_version or bool(_NETWORK_LEAD.search(lead[-32:]))


def _is_ipv6(match: Match) -> bool:
    text = match["ip"]
    try:
        address = IPv6Address(text)
    except ValueError:
        return False
    is_slice = re.fullmatch(r"[\da-f]?\d{0,2}::\d{0,3}", text) and before(match).endswith(("[", ", ", ","))
    # With no digit it is a C++ name, such as `face::add`.
    return int(address) > 1 and text.lower() != "fe80::" and not is_slice and any(map(str.isdigit, text))


def _is_assigned(match: Match) -> bool:
    return bool(match[0].lower().strip("0f:-."))


_GROUPS = rf"{HEX}{{1,4}}(?::{HEX}{{1,4}}){{0,6}}"
_IPV6 = rf"(?:{HEX}{{1,4}}(?::{HEX}{{1,4}}){{7}}|(?:{_GROUPS})?::(?:{_GROUPS})?)(?:(?:\.\d{{1,3}}){{3}})?"

RULES: list[Rule] = [
    # A fifth number makes it a version, unless it is a port as tcpdump writes one.
    rule(rf"(?<!\d)(?<!\d\.)(?P<ip>{_OCTET}(?:\.{_OCTET}){{3}})(?!\d|\.\d{{1,3}}(?!\d))", _is_ipv4),
    rule(rf"(?<![\d.])(?P<ip>(?:10|172|192)(?:\.{_OCTET}){{3}})\.\d{{2,3}}(?=:| >)"),
    rule(rf"{START}(?=[0-9A-Fa-f]{{0,4}}:)(?P<ip>{_IPV6}){END}", _is_ipv6),
    # Six bytes on Ethernet, eight in a GUID, twenty on InfiniBand.
    rule(rf"{START}(?P<mac>{HEX}{{2}}([:-]){HEX}{{2}}(?:\2{HEX}{{2}}){{4,31}}){END}", _is_assigned),
    rule(rf"{START}(?<!\d\.)(?P<mac>{HEX}{{4}}\.{HEX}{{4}}\.{HEX}{{4}}){END}(?!\.\d)", _is_assigned),
    # Linux names some interfaces after their MAC address.
    rule(rf"{START}(?:enx|wlx)(?P<mac>[0-9a-f]{{12}}){END}"),
    rule(rf"{START}(?P<guid>{HEX}{{4}}(?::{HEX}{{4}}){{3,7}}){END}", _is_assigned),
    mentioning(
        "guid gid mac hwaddr",
        rule(
            rf"{label('(?:sysimg|ca|switch|node|port)?guids?|gid|mac(?:[ _-]?addr(?:ess)?)?|hwaddr')}"
            rf"(?:{IS}|(?: is)?[ \t]++)(?:{QUOTE})?(?P<guid>(?:0x)?{HEX}{{12,32}}){END}"
        ),
        rule(rf"(?i:guid)[^\n]{{1,24}}?(?P<guid>0x{HEX}{{16}}){END}"),
    ),
]
