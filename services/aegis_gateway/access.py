"""Who may talk to a gateway, and how: the token and TLS, as both ends read them."""

import re
import ssl
from pathlib import Path

from aegis.errors import BadInput
from aegis.files import read_limited
from aegis.settings import Settings

TOKEN = re.compile("[!-~]{16,1024}")
MAX_PEM_BYTES = 2**20


def token_of(settings: Settings) -> str | None:
    token = settings.token.get_secret_value().strip() if settings.token else None
    if token is not None and not TOKEN.fullmatch(token):
        raise BadInput("AEGIS_TOKEN must be 16 to 1,024 printable ASCII characters, with no spaces.")
    return token


def read_pem(path: Path, variable: str) -> bytes:
    try:
        data = read_limited(path, MAX_PEM_BYTES, "a PEM file", pipe_ok=True)
    except BadInput as error:
        raise BadInput(f"{variable} cannot be used. {error}") from None
    if b"-----BEGIN " not in data:
        raise BadInput(f"{variable} is {path}, which is not a PEM file.")
    return data


def tls_pair(settings: Settings) -> tuple[bytes, bytes] | None:
    """A server's key and certificate, if it has them."""
    cert, key = settings.tls_cert, settings.tls_key
    if not (cert or key):
        return None
    if not (cert and key):
        raise BadInput("TLS needs both AEGIS_TLS_CERT and AEGIS_TLS_KEY.")
    pair = read_pem(key, "AEGIS_TLS_KEY"), read_pem(cert, "AEGIS_TLS_CERT")
    try:  # gRPC would only say that it cannot bind.
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(cert, key, password="")
    except ssl.SSLError:
        raise BadInput(f"{cert} and {key} are not a certificate and its unencrypted key.") from None
    return pair
