"""Sends a few packets from each rail's address to its peers, and asks the kernel which way they left."""

from __future__ import annotations

import json
import os
import socket
import struct
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from aegis_fleet.onnode.survey import Unread, run

WAIT_SECONDS = 0.4
ATTEMPTS = 3
HEADER_BYTES = 28
# Nothing listens on traceroute's port, so a host that gets a datagram there says so.
CLOSED_PORT = 33434
_IP_MTU_DISCOVER, _IP_PMTUDISC_DO, _IP_MTU = 10, 2, 14
_ECHO, _ECHO_REPLY = 8, 0
_WAYS = (
    (socket.SOCK_DGRAM, socket.IPPROTO_ICMP),
    (socket.SOCK_RAW, socket.IPPROTO_ICMP),
    (socket.SOCK_DGRAM, socket.IPPROTO_UDP),
)


def answer(pairs: list[list[str]]) -> list[dict[str, Any]]:
    with ThreadPoolExecutor(16) as pool:
        return list(pool.map(lambda pair: _follow(*pair), pairs))


def _follow(source: str, destination: str) -> dict[str, Any]:
    path: dict[str, Any] = {"source": source, "destination": destination}
    try:
        path["leaves_by"] = json.loads(run("ip", "-json", "route", "get", destination, "from", source))[0]["dev"]
    except (Unread, ValueError, LookupError) as error:
        return {**path, "answered": False if "RTNETLINK" in str(error) else None, "problem": str(error)}
    for kind, protocol in _WAYS:
        with suppress(OSError), socket.socket(socket.AF_INET, kind, protocol) as probe:  # ICMP may need privileges.
            probe.setsockopt(socket.IPPROTO_IP, _IP_MTU_DISCOVER, _IP_PMTUDISC_DO)
            probe.bind((source, 0))
            probe.connect((destination, CLOSED_PORT))
            path["answered"] = _answered(probe, 64)
            if path["answered"]:
                return {**path, "mtu": _mtu(probe)}
    return path


def _mtu(probe: socket.socket) -> int:
    """0 if full packets vanish and no router says why."""
    size = probe.getsockopt(socket.IPPROTO_IP, _IP_MTU)
    if _answered(probe, min(size, 2**16 - 1)):
        return size
    learned = probe.getsockopt(socket.IPPROTO_IP, _IP_MTU)
    return learned if learned < size else 0


def _answered(probe: socket.socket, size: int) -> bool:
    payload = os.urandom(size - HEADER_BYTES)
    for _ in range(ATTEMPTS):
        deadline = time.monotonic() + WAIT_SECONDS
        try:
            probe.send(payload if probe.proto == socket.IPPROTO_UDP else _echo(payload))
            while (left := deadline - time.monotonic()) > 0:
                probe.settimeout(left)
                reply = probe.recv(2**16)
                if reply.endswith(payload) and reply[: -len(payload)][-8:-7] == bytes([_ECHO_REPLY]):
                    return True
        except ConnectionRefusedError:
            return True
        except OSError:
            continue
    return False


def _echo(payload: bytes) -> bytes:
    padded = payload + b"\0" * (len(payload) % 2)
    total = (_ECHO << 8) + sum(struct.unpack(f"!{len(padded) // 2}H", padded))
    return struct.pack("!BBHI", _ECHO, 0, -total % 0xFFFF, 0) + payload
