"""Tells a person that a command is waiting for NATS or a gateway, which can take minutes."""

import logging
import math
import time

REPEAT_SECONDS = 30.0
_SPEAKERS = ("aegis.jetstream.connection", "aegis_gateway.client")


class _Announcer(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self._said_at = -math.inf

    def emit(self, record: logging.LogRecord) -> None:
        from aegis_cli.terminal import note

        awaited = getattr(record, "waiting_for", None)
        served = bool(logging.getLogger().handlers)  # `aegis serve` writes the record itself, and only as JSON.
        if awaited and not served and time.monotonic() - self._said_at > REPEAT_SECONDS:
            self._said_at = time.monotonic()
            note(f"Waiting for {awaited}, which is not available.", "yellow")


_announcer = _Announcer()


def announce_outages() -> None:
    for name in _SPEAKERS:
        logging.getLogger(name).addHandler(_announcer)
