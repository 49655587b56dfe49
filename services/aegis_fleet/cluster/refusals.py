"""Puts the server's refusal of an object into words that are fit for the log. Its own can quote the whole object."""

import base64
import re
from collections.abc import Iterator
from contextlib import suppress
from http import HTTPStatus

from aegis_fleet.cluster.api import Refused
from aegis_fleet.cluster.objects import Json, Manifest, array, dig, entries, table, tables

# Shorter values, such as `1` and `INFO`, are not secrets, and hiding them would garble the message.
SHORTEST_SECRET = 6
_QUOTED = (
    (re.compile(r'(Invalid|Unsupported|Duplicate) value: .*["}\]](?=: )', re.DOTALL), r"\1 value"),
    (re.compile(r"got &?value\..*"), "got another type"),
    (re.compile(r"failed to create typed (patch|live) object \([^)]*\): "), ""),
)
_FIELD = re.compile(r'(?:^|[ "])(\.?[a-z]\w*(?:\.[\w/-]+|\[[^]]*\])*)"?(?:: |$)')


def explain(manifest: Manifest, refused: Refused) -> str:
    words = reason(manifest, refused)
    field = found[1] if (found := _FIELD.search(words)) else ""
    return str(manifest.error(f"the server refuses it: {words}.", field))


def reason(manifest: Manifest, refused: Refused) -> str:
    causes = entries(refused.status, "details", "causes")
    said = [": ".join(filter(None, (cause.get("field"), cause.get("message")))) for cause in causes]
    words = "; ".join(dict.fromkeys(_without_values(text, manifest.body) for text in said or [_message(refused)]))
    if refused.code == HTTPStatus.CONFLICT:
        return f"{words}. Another manager has set that. To take it over, give --force-conflicts"
    if "immutable" in words or "pod updates may not" in words:
        # What follows the first line is a diff of the object.
        return f"{words.splitlines()[0]}. Aegis deletes nothing: delete the object yourself, or give it a new name"
    return words.rstrip(".")


def is_malformed(refused: Refused) -> bool:
    """Whether the object would be refused in any namespace, and whatever else the cluster held."""
    message = _message(refused)
    wrong = refused.code in (HTTPStatus.BAD_REQUEST, HTTPStatus.UNPROCESSABLE_ENTITY) or "typed patch" in message
    return wrong and "webhook" not in message


def is_unauthorised(refused: Refused) -> bool:
    return refused.code == HTTPStatus.FORBIDDEN and bool(re.search(r"cannot \w+ resource", _message(refused)))


def may_pass(refused: Refused) -> bool:
    """A webhook may be starting, or a new namespace may not have its service account yet."""
    return bool(re.search(r"failed calling webhook|service ?account.*not found|timed? ?out", _message(refused)))


def _message(refused: Refused) -> str:
    return str(refused.status.get("message") or refused)


def _without_values(text: str, body: Json) -> str:
    for pattern, replacement in _QUOTED:
        text = pattern.sub(replacement, text)
    for secret in sorted(_secrets(body), key=len, reverse=True):
        text = text.replace(secret, "…") if len(secret) >= SHORTEST_SECRET else text
    return text


def _secrets(body: Json) -> Iterator[str]:
    for each in tables(body):
        yield from (str(dig(variable, "value") or "") for variable in entries(each, "env"))
        yield from map(str, array(each, "command") + array(each, "args"))
    if body["kind"] == "Secret":
        yield from map(str, (table(body, "stringData") | table(body, "data")).values())
        for encoded in table(body, "data").values():
            with suppress(ValueError):
                yield base64.b64decode(str(encoded)).decode()
