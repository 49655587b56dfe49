import base64
import itertools
import json
import random
import re
import runpy
import string
import subprocess
import sys
from pathlib import Path
from unittest import mock
from urllib.parse import quote

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from aegis.errors import OverLimit
from aegis_knowledge.scrubbing import MAX_CHARACTERS, scanner, scrub, scrub_stream, scrubber
from aegis_knowledge.scrubbing.rules import PLACEHOLDER
from aegis_knowledge.scrubbing.scanner import leaks

HERE = Path(__file__).parent
MARKED = [
    line for line in (HERE / "scrubbing_lines.txt").read_text().splitlines() if line and not re.match(r"# \w", line)
]
LINES = [re.sub("[«»]", "", line) for line in MARKED]
LOGS = sorted((HERE.parent / "fleet/logs").glob("*.log"))


def invented(length, alphabet=string.ascii_letters + string.digits):
    return "".join(random.Random(length).choices(alphabet, k=length))


# Put together here, so that no scanner takes this file for a leak.
TOKENS = {
    "AWS Access Key": "AKIA" + invented(16, string.ascii_uppercase),
    "GitHub Token": "ghp_" + invented(36),
    "Slack Token": "xoxb-" + "1234567890-1234567890-" + invented(24, "abcdef0123456789"),
    "JSON Web Token": ".".join(base64.urlsafe_b64encode(b'{"alg":"none"}').decode().rstrip("=") for _ in range(3)),
}
KEY_BODY = [invented(64 + number)[:64] for number in range(3)] + ["c2hvcnQ="]
KEY = ["-----BEGIN RSA " + "PRIVATE KEY-----", *KEY_BODY, "-----END RSA " + "PRIVATE KEY-----"]


def blanked(text):
    return PLACEHOLDER.sub("█", text)


@pytest.mark.parametrize(("marked", "line"), [*zip(MARKED, LINES, strict=True)], ids=range(len(LINES)))
def test_exactly_the_marked_parts_of_a_line_are_removed(marked, line):
    scrubbed = scrub(line)
    assert blanked(scrubbed) == re.sub("«.*?»", "█", marked)
    assert scrub(scrubbed) == scrubbed
    assert leaks(scrubbed) == ()


def test_placeholders_count_values_and_say_nothing_of_them():
    for first, second in [("10.0.0.1", "10.0.0.2"), ("192.168.7.7", "fd00::7")]:
        assert scrub(f"{first} {second} {first}") == "<ip-1> <ip-2> <ip-1>"


def test_a_new_value_does_not_take_a_placeholder_that_is_in_use():
    assert scrub("10.0.0.9 replaced <ip-1>") == "<ip-2> replaced <ip-1>"
    assert list(scrub_stream(["<ip-1>\n", "10.0.0.9\n"])) == ["<ip-1>\n", "<ip-2>\n"]


def test_an_inventory_name_goes_wherever_it_stands_as_a_word():
    text = "Quince and quince-ib wrote quince_0.log; quinces, gpu-1, gpu-1x, nvidia.com/gpu"
    expected = "<host-1> and <host-1>-ib wrote <host-1>_0.log; quinces, <host-2>, <host-3>-1x, nvidia.com/gpu"
    assert scrub(text, ["quince.fernhill.lan", "gpu-1", "gpu", ""]) == expected


def test_a_value_found_once_goes_everywhere_unless_it_is_a_common_word():
    assert scrub("hazel is slow\nhazel:7:7 [0] NCCL INFO") == "<host-1> is slow\n<host-1>:7:7 [0] NCCL INFO"
    assert scrub("API_KEY=plumtree, so plumtree") == "API_KEY=<secret-1>, so <secret-1>"
    assert scrub("/home/triton/k.py: import triton") == "/home/<user-1>/k.py: import triton"


def text_of(alphabet, shortest, longest=None):
    return st.text(alphabet, min_size=shortest, max_size=longest or shortest)


HEX = "0123456789abcdef"
words = text_of("bdfgjkqvwz", 4, 9)
hosts = st.builds("{}-{}".format, words, st.integers(0, 999))
passwords = st.builds("{}{}7".format, words, text_of(string.ascii_letters + "!#%*+/@^_~-", 2, 20))
networks = st.sampled_from(["10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "52.0.0.0/6", "fd00::/8", "2600::/12"])
# Each is a context and the value that stands in it.
identifiers = st.one_of(
    st.tuples(st.just("{}"), networks.flatmap(lambda network: st.ip_addresses(network=network)).map(str)),
    st.tuples(st.just("{}"), st.binary(min_size=5, max_size=5).map(lambda tail: (b"\x0a" + tail).hex(":"))),
    st.tuples(st.just("{}"), st.builds("{}{}".format, st.sampled_from(["", "GPU-", "MIG-"]), st.uuids())),
    st.tuples(st.just("{}"), st.builds("{}-{}".format, st.sampled_from(["i", "vpc", "sg"]), text_of(HEX, 17))),
    st.tuples(st.just("{}"), st.builds("{}.{}.{}".format, hosts, words, st.sampled_from(["com", "internal", "io"]))),
    st.tuples(st.just("{}"), st.builds("{}.{}@{}.org".format, words, words, words)),
    st.tuples(st.just("{}"), st.sampled_from(list(TOKENS.values()))),
    st.tuples(st.sampled_from(["{}:41:97 [0] NCCL INFO", "hostname={}", "http://{}:80/v1"]), hosts | words),
    st.tuples(st.sampled_from(["/home/{}/a.py", "USER={}"]), words),
    st.tuples(st.sampled_from(["account {}", "Serial Number: {}"]), text_of(string.digits, 12)),
    st.tuples(st.sampled_from(["DB_PASSWORD={}", "--token {}", '"api_key": "{}"', "secret: '{}'"]), passwords),
)
surroundings = st.sampled_from(
    [
        *("¤", "see ¤.", "(¤)", "[¤]", "{¤}", "`¤`", "| ¤ |", "<td>¤</td>", "é ¤, then", "a\t¤\r\nb"),
        *("items:\n  - ¤\n  - other", "echo '¤' && true", "$(probe ¤) > out", 'File "a.py", line 3\nOSError: ¤'),
        *("\x1b[1;31m¤\x1b[0m", "\x1b[1merror:\x1b[0m \x1b[31m¤\x1b[0m"),
    ]
)


@settings(max_examples=300, deadline=None, derandomize=True)
@given(identifiers, surroundings, st.booleans())
def test_an_identifier_goes_and_its_surroundings_stay(identifier, surrounding, in_json):
    context, value = identifier

    def written(inner):
        text = surrounding.replace("¤", context.format(inner))
        return json.dumps({"message": f"first\n{text}\nlast"}) if in_json else text

    assert PLACEHOLDER.sub("X", scrub(written(value))) == written("X")


@settings(max_examples=60, deadline=None, derandomize=True)
@given(identifiers)
def test_an_identifier_goes_from_a_query_string(identifier):
    context, value = identifier
    scrubbed = scrub(f"https://github.com/search?q={quote('a ' + context.format(value), safe='')}&page=2")
    assert quote(value, safe="") not in scrubbed
    assert scrubbed.startswith("https://github.com/search?q=a%20") and scrubbed.endswith("&page=2")


def test_colour_inside_a_value_does_not_hide_it():
    assert scrub("peer 10.\x1b[01;31m\x1b[K91\x1b[m\x1b[K.0.12 left") == "peer <ip-1> left"
    assert scrub("peer\x1b[31mfd00::7\x1b[0m") == "peer\x1b[31m<ip-1>\x1b[0m"
    assert scrub("\x1b[36mhazel\x1b[0m:7:7 [0] NCCL INFO") == "\x1b[36m<host-1>\x1b[0m:7:7 [0] NCCL INFO"


fragments = st.sampled_from(sorted({part for line in LINES for part in re.split(r"(\W)", line)} | {"<ip-1>", "\n"}))


@settings(max_examples=150, deadline=None, derandomize=True)
@given(
    st.lists(fragments | st.sampled_from(LINES) | st.sampled_from(" .:=@/-\"'\\") | st.text(max_size=3), max_size=12)
)
def test_scrubbing_twice_changes_nothing_and_no_line_is_lost(parts):
    text = "".join(parts)
    scrubbed = scrub(text)
    assert scrub(scrubbed) == scrubbed
    assert scrubbed.count("\n") == text.count("\n")


def test_a_text_that_does_not_settle_is_removed_whole(monkeypatch):
    monkeypatch.setattr(scrubber, "MAX_PASSES", 1)
    assert scrub("a\nb 10.0.0.1\n") == "<text-1>\n\n"


@pytest.mark.parametrize("log", LOGS, ids=lambda log: log.stem)
def test_an_nccl_log_loses_its_hosts_and_addresses_and_nothing_else(log):
    text = log.read_text()
    named = {*re.findall(r"([\w.-]+):\d+:\d+ \[", text), *re.findall(r"\b10(?:\.\d+){3}|worker-\d", text)}
    expected = re.sub("|".join(map(re.escape, sorted(named, key=len, reverse=True))), "█", text)
    scrubbed = "".join(scrub_stream(text.splitlines(keepends=True)))
    assert blanked(scrubbed) == expected
    assert len(set(PLACEHOLDER.findall(scrubbed))) == len(named)


def test_a_stream_keeps_placeholders_and_endings_from_line_to_line():
    lines = ["10.0.0.1\r\n", "\n", "hostname=hazel 10.0.0.2\n", "hazel 10.0.0.1"]
    assert list(scrub_stream(lines)) == ["<ip-1>\r\n", "\n", "hostname=<host-1> <ip-2>\n", "<host-1> <ip-1>"]


def test_a_stream_answers_each_line_before_it_reads_the_next():
    lines = iter(["10.0.0.1\n", "unread\n"])
    assert next(scrub_stream(lines)) == "<ip-1>\n"
    assert list(lines) == ["unread\n"]


@pytest.mark.parametrize("prefix", ["", "    ", "[rank0]: "])
@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_a_key_goes_with_all_its_lines(prefix, ending):
    lines = [prefix + line + ending for line in ["before", *KEY, "after"]]
    expected = [lines[0], f"{prefix}<key-1>{ending}", *[ending] * (len(KEY) - 1), lines[-1]]
    assert list(scrub_stream(lines)) == expected
    assert scrub("".join(lines)) == "".join(expected)


def test_a_key_inside_json_goes():
    assert scrub(json.dumps({"pem": "\n".join(KEY), "rank": 1})) == '{"pem": "<key-1>", "rank": 1}'


def test_a_key_that_never_ends_does_not_hold_up_the_stream():
    lines = itertools.chain([f"{line}\n" for line in KEY[:-1]], itertools.repeat("the job went on " * 20 + "\n"))
    first = "".join(itertools.islice(scrub_stream(lines), len(KEY)))
    assert first.split()[:3] == ["<key-1>", "the", "job"]


@pytest.mark.parametrize(
    "text",
    [
        "- name: HF_TOKEN\n  value: ¤\n- name: NCCL_DEBUG\n  value: INFO\n",
        '{\n  "name": "API_KEY",\n  "value": "¤"\n}\n',
        "password: |\n  ¤\nport: 22\n",
        "serve --api-key \\\n  ¤ --port 80\n",
    ],
)
def test_a_secret_on_the_line_after_its_label_goes(text):
    lines = text.replace("¤", "plumtree").splitlines(keepends=True)
    assert "".join(scrub_stream(lines)) == scrub("".join(lines)) == text.replace("¤", "<secret-1>")


def test_input_over_a_limit_is_refused(monkeypatch):
    with pytest.raises(OverLimit, match="16,777,216"):
        next(scrub_stream(["a" * (MAX_CHARACTERS + 1)]))
    with pytest.raises(OverLimit, match="host name has 254"):
        scrub("", ["a" * 254])
    with pytest.raises(OverLimit, match="1,048,576"):
        leaks("a" * (scanner.MAX_CHARACTERS + 1))
    monkeypatch.setattr(scrubber, "MAX_VALUES", 2)
    with pytest.raises(OverLimit, match="more than 2 different"):
        list(scrub_stream(f"10.0.0.{number}\n" for number in range(3)))


@pytest.mark.parametrize(
    ("kind", "secret"),
    [
        *TOKENS.items(),
        ("Private Key", "\n".join(KEY)),
        ("Basic Auth Credentials", "https://bot:" + "plumtree@fernhill.example"),
        ("Secret Keyword", 'password = "plumtree"'),
        ("Base64 High Entropy String", f'"{invented(48)}"'),
    ],
    ids=lambda value: value[:8],
)
def test_the_scanner_names_a_secret_until_it_is_scrubbed(kind, secret):
    text = f"First line.\n{'word ' * 203}{secret} and more"
    assert kind in leaks(text)
    assert leaks(scrub(text)) == ()


def test_the_scanner_passes_a_lesson():
    lesson = {
        "trigger": "NET/OFI Selected Provider is tcp, with cuBLAS 12.4.1.2 on <host-1>",
        "action": 'Mask the load: tl.load(key_ptr + offsets, mask=offsets < n). The token count is "ragged".',
        "evidence": "9f2c1e7b4a60d3f58c1e2b7a90d4c6e8f1a3b5d7",
        "password": "<secret-1>",
    }
    assert leaks(json.dumps(lesson, indent=1)) == leaks(json.dumps(lesson)) == ()


def test_the_scanner_loads_late_and_opens_no_socket():
    program = f"""
import sys
from aegis_knowledge.scrubbing.scanner import leaks
assert "detect_secrets" not in sys.modules
sys.addaudithook(lambda event, _: event in ("socket.connect", "socket.getaddrinfo") and sys.exit(event))
assert leaks({TOKENS["Slack Token"]!r}) == ("Slack Token",)
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def possessively_repeated(tree):
    if isinstance(tree, re._parser.SubPattern | list | tuple):
        if len(tree) == 2 and tree[0] is re._parser.POSSESSIVE_REPEAT:
            yield [operation.name for operation, _ in tree[1][2]]
        for part in tree:
            yield from possessively_repeated(part)


def test_a_group_that_is_repeated_possessively_is_atomic():
    """Debian 12's Python matches any other wrongly, so that addresses and keys would stay."""
    with mock.patch("re.compile", wraps=re.compile) as compiled:
        for module in Path(scrubber.__file__).parent.glob("*.py"):
            runpy.run_path(str(module))
    bodies = [body for call in compiled.mock_calls for body in possessively_repeated(re._parser.parse(*call.args))]
    assert ["ATOMIC_GROUP"] in bodies
    assert [body for body in bodies if body not in (["ATOMIC_GROUP"], ["IN"], ["LITERAL"], ["NOT_LITERAL"])] == []
