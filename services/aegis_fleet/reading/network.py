"""Interfaces, routes and rules, from the JSON that `ip` prints."""

import json
import re
from typing import Any

from aegis_fleet.captures import Capture
from aegis_fleet.facts import Interface, Route, Rule
from aegis_fleet.onnode.tree import NET


def read_interfaces(capture: Capture) -> tuple[Interface, ...] | None:
    if (links := _rows(capture.live.addresses)) is not None:
        return tuple(
            Interface(
                name=link["ifname"],
                enabled="UP" in link["flags"],
                up="LOWER_UP" in link["flags"] and "NO-CARRIER" not in link["flags"],
                mtu=link.get("mtu"),
                addresses=tuple(
                    f"{address['local']}/{address['prefixlen']}"
                    for address in link.get("addr_info", ())
                    if address.get("family") == "inet"
                ),
                rp_filter=_rp_filter(capture, link["ifname"]),
            )
            for link in links
            if "ifname" in link
        )
    if NET not in capture.folders:
        return None
    return tuple(
        Interface(
            name=name,
            up={"up": True, "down": False}.get(capture.files.get(f"{NET}/{name}/operstate", "")),
            mtu=mtu,
            rp_filter=_rp_filter(capture, name),
        )
        for name in capture.folders[NET]
        if (mtu := capture.number(f"{NET}/{name}/mtu"))
    )


def read_routes(capture: Capture) -> tuple[Route, ...] | None:
    if (rows := _rows(capture.live.routes)) is None:
        return None
    return tuple(
        Route(
            destination=row["dst"], interface=row.get("dev", ""), gateway=row.get("gateway"), table=_table(capture, row)
        )
        for row in rows
        if row.get("table") != "local"
    )


def read_rules(capture: Capture) -> tuple[Rule, ...] | None:
    if (rows := _rows(capture.live.rules)) is None:
        return None
    return tuple(
        Rule(
            priority=row["priority"],
            source=row["src"] + f"/{row.get('srclen')}" * ("srclen" in row),
            table=_table(capture, row),
        )
        for row in rows
        if "table" in row
    )


def _table(capture: Capture, row: dict[str, Any]) -> str:
    """`ip` prints a table's name if it has one, and the inventory gives numbers."""
    table = str(row.get("table", "main"))
    names = "\n".join(text for name, text in capture.files.items() if name.startswith("etc/iproute2/"))
    found = re.search(rf"^\s*(\d+)\s+{re.escape(table)}(?!\S)", names, re.MULTILINE)
    return found[1] if found and table not in ("main", "local", "default") else table


def _rows(text: str | None) -> list[dict[str, Any]] | None:
    """An old `ip` ignores -json for some commands."""
    try:
        return None if text is None else list(json.loads(text or "[]"))
    except ValueError:
        return None


def _rp_filter(capture: Capture, name: str) -> int | None:
    values = [capture.number(f"proc/sys/net/ipv4/conf/{scope}/rp_filter") for scope in ("all", name)]
    return max((value for value in values if value is not None), default=None)
