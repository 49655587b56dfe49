"""A NATS server or cluster, run from the configuration in deploy/nats."""

import json
import os
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Self

from local.host import LOOPBACK, ROOT, fetch, free_port, kept_secret, tool
from local.process import Process, stop_all

CONFIGS = ROOT / "deploy/nats"
USERS = (
    "gateway", "oracle", "knowledge", "red", "sandbox", "blue", "evolver", "verifier", "attestor", "fleet", "admin",
)  # fmt: skip


@dataclass(frozen=True)
class _Ports:
    client: int = field(default_factory=free_port)
    monitor: int = field(default_factory=free_port)
    route: int = field(default_factory=free_port)


class Nats:
    """`fsync=False` gives up durability for speed, to load a large log."""

    def __init__(self, folder: Path, *, nodes: int = 1, fsync: bool = True) -> None:
        self.folder = folder.resolve()
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.passwords = {user: kept_secret(self.folder / "secrets" / f"nats-{user}") for user in USERS}
        self._ports = [_Ports() for _ in range(nodes)]
        self.url = ",".join(f"nats://{LOOPBACK}:{ports.client}" for ports in self._ports)
        config = CONFIGS / ("cluster.conf" if nodes > 1 else "server.conf")
        if not fsync:
            config = self._without_fsync(config)
        self.nodes = [self._node(index, config) for index in range(nodes)]

    def __enter__(self) -> Self:
        try:
            for node in self.nodes:
                node.start()
            self.wait_ready()
        except BaseException:
            stop_all(self.nodes)
            raise
        return self

    def __exit__(self, *_: object) -> None:
        stop_all(self.nodes)

    def env(self, user: str) -> dict[str, str]:
        return {"AEGIS_NATS_URL": self.url, "AEGIS_NATS_USER": user, "AEGIS_NATS_PASSWORD": self.passwords[user]}

    def store(self, node_index: int = 0) -> Path:
        """The node's `store_dir`. Streams are in jetstream/AEGIS/streams below it."""
        return self.folder / f"nats-{node_index}"

    def monitor(self, node_index: int = 0) -> str:
        return f"http://{LOOPBACK}:{self._ports[node_index].monitor}"

    def wait_ready(self) -> None:
        """Waits until every node serves JetStream and has caught up."""
        for node, ports in zip(self.nodes, self._ports, strict=True):
            node.wait_until(partial(self._serves_jetstream, ports.monitor))

    def _serves_jetstream(self, monitor: int) -> bool:
        if fetch(monitor, "/healthz") is None:
            return False
        if len(self.nodes) == 1:
            return True
        meta = json.loads(fetch(monitor, "/jsz") or "{}").get("meta_cluster", {})
        # Only the leader lists its peers, and it cannot place three replicas until it has heard from them all.
        return bool(meta.get("leader")) and all(peer["current"] for peer in meta.get("replicas", ()))

    def _node(self, index: int, config: Path) -> Process:
        ports = self._ports[index]
        values: dict[str, str | list[str]] = {
            "NATS_NAME": f"nats-{index}",
            "NATS_LISTEN": f"{LOOPBACK}:{ports.client}",
            "NATS_MONITOR": f"{LOOPBACK}:{ports.monitor}",
            "NATS_STORE": str(self.store(index)),
            **{f"NATS_PASSWORD_{user.upper()}": password for user, password in self.passwords.items()},
        }
        if len(self._ports) > 1:
            password = kept_secret(self.folder / "secrets" / "nats-route")
            values["NATS_CLUSTER_LISTEN"] = f"{LOOPBACK}:{ports.route}"
            values["NATS_ROUTE_PASSWORD"] = password
            values["NATS_ROUTES"] = [f"nats://route:{password}@{LOOPBACK}:{peer.route}" for peer in self._ports]
        return Process(
            [tool("nats-server"), "--config", config],
            self.folder / f"nats-{index}.log",
            # The server parses each value as configuration, of which JSON is a subset.
            {name: json.dumps(value, ensure_ascii=False) for name, value in values.items()},
            ready=lambda: fetch(ports.monitor, "/healthz?js-enabled-only=true") is not None,
        )

    def _without_fsync(self, config: Path) -> Path:
        """The real configuration, with its `jetstream` block replaced by one that leaves syncing at the default."""
        path = self.folder / "no-fsync.conf"
        # An include is always relative to the file that has it.
        path.write_text(f'include "{os.path.relpath(config, self.folder)}"\njetstream {{ store_dir: $NATS_STORE }}\n')
        return path
