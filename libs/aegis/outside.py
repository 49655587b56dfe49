"""Care with outside services: their addresses, their keys, and the text that they send."""

import re
from urllib.parse import urlsplit

from pydantic import SecretStr


def one_line(text: str, limit: int) -> str:
    """Without line breaks, escape codes or invisible characters, and at most `limit` long."""
    words = " ".join("".join(char if char.isprintable() else " " for char in text[: 8 * limit]).split())
    return words if len(words) <= limit else words[: limit - 1] + "…"


def without_key(text: str, key: SecretStr | None) -> str:
    """Servers quote a key that they refuse, and what they say goes into the log."""
    return text.replace(key.get_secret_value(), "[key]") if key else text


def checked_url(url: str) -> str:
    """Messages name the address, so it may hold no secret."""
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0 or re.search(r"[^!-~]", url):
        raise ValueError("it must start with http:// or https:// and a host, and be ASCII with no spaces")
    if "@" in parts.netloc or parts.query or parts.fragment:
        raise ValueError("it may hold no user, password, query or fragment")
    return url.rstrip("/")


def checked_key(key: SecretStr) -> SecretStr:
    """A key that is read from a file often ends with a line break."""
    if not re.fullmatch(r"[!-~]{1,4096}", text := key.get_secret_value().strip()):
        raise ValueError("it must be at most 4,096 ASCII characters, with no spaces")
    return SecretStr(text)
