"""What every request passes first: its Host, its Origin, its token and its size. And what every answer carries."""

import hmac
import ipaddress
import re
from collections.abc import Collection
from http import HTTPStatus

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from aegis.errors import BadInput
from aegis.limits import MAX_SUBMISSION_BYTES

API = "/api/"
# Files travel as base64. The rest is for their names.
MAX_BODY_BYTES = MAX_SUBMISSION_BYTES * 4 // 3 + 2**20

_NAME = r"[a-z0-9_.-]{1,253}"
_HOST = re.compile(rf"(?:\[([0-9a-f:.]+)\]|({_NAME}))(?::[0-9]{{1,5}})?")
# Trusted Types makes the browser itself refuse to turn any string into markup or code.
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; font-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
)
_HEADERS = {
    "content-security-policy": _POLICY,
    "cross-origin-resource-policy": "same-origin",
    "referrer-policy": "same-origin",
    "x-content-type-options": "nosniff",
}


class Guard:
    def __init__(self, app: ASGIApp, token: str, names: Collection[str]) -> None:
        self._app, self._expected, self._names = app, f"Bearer {token}".encode(), {"localhost", *names}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # The page's own files are the same for everyone, and must load in order to ask for the token.
        private = scope["path"].startswith(API)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                caching = {"cache-control": "no-store" if private else "no-cache"}
                MutableHeaders(scope=message).update(_HEADERS | caching)
            await send(message)

        await (self._objection(Headers(scope=scope), private) or self._app)(scope, receive, send_with_headers)

    def _objection(self, headers: Headers, private: bool) -> Response | None:
        host = headers.get("host", "").lower()
        if not self._is_own(host):
            advice = "If that name is its own, add it to AEGIS_COCKPIT_HOSTS."
            return refusal(HTTPStatus.MISDIRECTED_REQUEST, f"This cockpit does not answer to {host!r:.300}. {advice}")
        if "origin" in headers and headers["origin"].lower() not in (f"http://{host}", f"https://{host}"):
            return refusal(HTTPStatus.FORBIDDEN, "Only the cockpit's own page may call it, and Origin names another.")
        if private and not hmac.compare_digest(headers.get("authorization", "").encode(), self._expected):
            return refusal(HTTPStatus.UNAUTHORIZED, "This cockpit wants its token, as `authorization: Bearer TOKEN`.")
        if "transfer-encoding" in headers:
            return refusal(HTTPStatus.LENGTH_REQUIRED, "A request must state its Content-Length.")
        if int(headers.get("content-length", 0)) > MAX_BODY_BYTES:
            problem = f"The request is too large. A run's files may total {MAX_SUBMISSION_BYTES >> 20} MiB."
            return refusal(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, problem)
        return None

    def _is_own(self, host: str) -> bool:
        """Another site can point its name at this machine. It cannot make an address its own."""
        if not (match := _HOST.fullmatch(host)):
            return False
        try:
            ipaddress.ip_address(match[1] or match[2])
        except ValueError:
            return match[2] in self._names
        return True


def host_names(listed: str) -> frozenset[str]:
    names = frozenset(filter(None, (name.strip().lower() for name in listed.split(","))))
    if bad := sorted(name for name in names if not re.fullmatch(_NAME, name)):
        raise BadInput(f"AEGIS_COCKPIT_HOSTS takes names with no scheme, port or wildcard, and has {bad[0]!r:.300}.")
    return names


def refusal(status: int, message: str) -> Response:
    return JSONResponse({"message": message.encode(errors="replace").decode()}, status)
