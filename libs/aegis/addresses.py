"""HOST:PORT, as flags give it."""

import ipaddress
import re
from dataclasses import dataclass
from typing import Self

from aegis.errors import BadInput

_ADDRESS = re.compile(r"(?:\[([0-9a-fA-F:.]+)\]|([\w.-]{1,253})):([0-9]{1,5})", re.ASCII)


@dataclass(frozen=True)
class Address:
    host: str
    port: int

    @classmethod
    def parse(cls, text: str, flag: str) -> Self:
        match = _ADDRESS.fullmatch(text)
        if not match or int(match[3]) > 65535:
            raise BadInput(f"{flag} must be HOST:PORT, such as 127.0.0.1:7411, and is {text!r:.300}.")
        return cls(match[1] or match[2], int(match[3]))

    @property
    def is_loopback(self) -> bool:
        """No other name is looked up, since what it resolves to can change."""
        try:
            return ipaddress.ip_address(self.host).is_loopback
        except ValueError:
            return self.host == "localhost"

    @property
    def why_unusable(self) -> str:
        """For a server that cannot listen here. gRPC does not give the cause."""
        reserved = ", or its port is below 1024 and needs root" * (0 < self.port < 1024)
        return f"it is in use, or not this machine's{reserved}"

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"
