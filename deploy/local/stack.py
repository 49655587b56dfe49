"""Every service as a process of its own."""

import subprocess
import sys
from collections.abc import Collection, Mapping
from functools import partial
from pathlib import Path
from typing import Self

from local.host import LOOPBACK, LocalError, fetch, free_port, kept_secret
from local.nats import Nats
from local.process import START_SECONDS, Process, stop_all

SERVICES = ("gateway", "oracle", "knowledge", "red", "sandbox", "blue", "evolver", "verifier", "attestor")
DATABASE_USERS = ("gateway", "knowledge")


class Stack:
    """`env` goes to every service, and `own_env` has more for some of them.

    `listen` is the first gateway's address, by default a free loopback port. With `cockpit`, it serves that too.
    A service's `start` does not wait for it; `wait_ready` does.
    """

    def __init__(
        self,
        folder: Path,
        nats: Nats,
        database_url: str,
        *,
        replicas: Mapping[str, int] | None = None,
        env: Mapping[str, str] | None = None,
        own_env: Mapping[str, Mapping[str, str]] | None = None,
        without: Collection[str] = (),
        listen: str | None = None,
        cockpit: str | None = None,
        device: str = "auto",
    ) -> None:
        counts = dict.fromkeys(SERVICES, 1) | dict(replicas or {}) | dict.fromkeys(without, 0)
        if unknown := sorted(counts.keys() - set(SERVICES)):
            raise LocalError(f"No service is called {', '.join(unknown)}. There are: {', '.join(SERVICES)}.")
        self.folder = folder.resolve()
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.token_file = self.folder / "secrets" / "token"
        self.token = kept_secret(self.token_file)
        self.server = listen or f"{LOOPBACK}:{free_port()}"
        self.servers = [self.server, *(f"{LOOPBACK}:{free_port()}" for _ in range(counts["gateway"] - 1))]
        self.cockpit, self._device = cockpit, device
        self._keys_file = self.folder / "public-keys.pem"
        self._monitors = {name: [free_port() for _ in range(count)] for name, count in counts.items() if count}
        self.services: dict[str, list[Process]] = {}
        for name in self._monitors:
            variables = self._env(name, nats, database_url) | dict(env or {}) | dict((own_env or {}).get(name, {}))
            self.services[name] = [
                Process(self._command(name, index), self.folder / "logs" / f"{name}-{index}.log", variables)
                for index in range(counts[name])
            ]

    def __enter__(self) -> Self:
        try:
            for name in self.services:
                self.home(name).mkdir(mode=0o700, parents=True, exist_ok=True)
            if self.cockpit:
                self._publish_keys()
            for process in self.processes:
                process.start()
            self.wait_ready()
        except BaseException:
            stop_all(self.processes)
            raise
        return self

    def __exit__(self, *_: object) -> None:
        stop_all(self.processes)

    @property
    def processes(self) -> list[Process]:
        return [process for replicas in self.services.values() for process in replicas]

    def home(self, name: str) -> Path:
        """The service's AEGIS_HOME. Replicas share it, which gives attestors one key."""
        return self.folder / "homes" / name

    def monitor(self, name: str, index: int = 0) -> str:
        return f"http://{LOOPBACK}:{self._monitors[name][index]}"

    def wait_ready(self, seconds: float = START_SECONDS) -> None:
        for name, replicas in self.services.items():
            for process, port in zip(replicas, self._monitors[name], strict=True):
                process.wait_until(partial(self._is_ready, port), seconds)

    def _publish_keys(self) -> None:
        """The attestor's public keys, for the cockpit to verify with."""
        command = [sys.executable, "-m", "aegis_cli", "key", "--all"]
        done = subprocess.run(command, env=self.services["attestor"][0].env, capture_output=True, text=True)
        if done.returncode:
            raise LocalError(f"The attestor has no usable key. {done.stderr.strip()}")
        self._keys_file.write_text(done.stdout)

    def _is_ready(self, port: int) -> bool:
        # One service may be waiting for another that has died, whose log is then the one to show.
        for process in self.processes:
            process.check()
        return fetch(port, "/readyz") is not None

    def _command(self, name: str, index: int) -> list[str]:
        command = [sys.executable, "-m", "aegis_cli", "serve", name]
        command += ["--monitor", f"{LOOPBACK}:{self._monitors[name][index]}"]
        if name == "gateway":
            command += ["--listen", self.servers[index]]
            command += ["--cockpit", self.cockpit] if self.cockpit and index == 0 else []
        if name == "sandbox":
            command += ["--device", self._device]
        return command

    def _env(self, name: str, nats: Nats, database_url: str) -> dict[str, str]:
        # PYTHONSAFEPATH keeps the caller's working folder out of what a service can import.
        env = nats.env(name) | {"AEGIS_HOME": str(self.home(name)), "PYTHONSAFEPATH": "1"}
        if name in DATABASE_USERS:
            env["AEGIS_DATABASE_URL"] = database_url
        if name == "gateway":
            env["AEGIS_TOKEN"] = self.token
            env |= {"AEGIS_TRUSTED_KEYS": str(self._keys_file)} if self.cockpit else {}
        return env
