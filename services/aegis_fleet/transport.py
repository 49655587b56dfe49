"""Runs a module of `onnode` on a host. Its arguments travel as JSON on standard input, and never meet a shell."""

import importlib.util
import json
import shlex
import subprocess
import sys
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from aegis.errors import Unavailable
from aegis_fleet.inventory import Host
from aegis_fleet.onnode import boot
from aegis_fleet.parallel import interruptible

CONNECT_SECONDS = 10
CALL_SECONDS = 240.0
_ADVICE = {
    "REMOTE HOST IDENTIFICATION HAS CHANGED": "Its host key has changed. Find out why before you accept the new one.",
    "Host key verification failed": "Its host key is not known. Check the key, and add it to known_hosts.",
    "Permission denied (": "The login was refused. Check the user and the key, and whether a certificate has expired.",
    "Could not resolve": "Check the host's name or address.",
    "password is required": "`sudo: true` needs sudo without a password.",
    "not found": "Set `python` to the path of Python 3.8 or later on the host.",
}


def local_host() -> Host:
    return Host(local=True, python=sys.executable)


def command_on(host: Host, words: Sequence[str], *, privileged: bool = True) -> list[str]:
    words = [*(("sudo", "-n", "--") if host.sudo and privileged else ()), *words]
    if host.local:
        return list(words)
    options = {
        "BatchMode": "yes",
        "ConnectTimeout": CONNECT_SECONDS,
        "ServerAliveInterval": 15,
        "User": host.user,
        "Port": host.port,
        "IdentityFile": _quoted(host.identity),
        "IdentitiesOnly": host.identity and "yes",
        "UserKnownHostsFile": _quoted(host.known_hosts),
    }
    flags = [f"-o{name}={value}" for name, value in options.items() if value]
    return [
        "ssh",
        "-T",
        *(("-F", host.config) if host.config else ()),
        *flags,
        "--",
        str(host.address),
        shlex.join(words),
    ]


def _quoted(path: str | None) -> str | None:
    """ssh splits an option's value at spaces, and expands what follows a percent sign."""
    return path and f'"{path}"'.replace("%", "%%")


def call(name: str, host: Host, module: str, arguments: Mapping[str, object], *, privileged: bool = True) -> Any:
    order = json.dumps({"sources": _sources(), "module": f"{boot.__package__}.{module}", "arguments": arguments})
    # With `python3 -`, a file in the working folder would take the place of a standard module.
    program = f"import sys; sys.path[:] = filter(None, sys.path)\nexec({Path(boot.__file__).read_text()!r})\n"
    command = command_on(host, [host.python, "-"], privileged=privileged)
    try:
        done = _run(command, f"{program}main({order!r})".encode())
        if answers := [line for line in done.stdout.splitlines() if line.startswith(boot.MARK.encode())]:
            return json.loads(answers[-1].removeprefix(boot.MARK.encode()))
    except subprocess.TimeoutExpired:
        raise Unavailable(f"{name} did not answer in {CALL_SECONDS:g} s.") from None
    except OSError as error:
        raise Unavailable(f"Cannot run {command[0]} for {name}: {error.strerror}.") from None
    except ValueError:
        raise Unavailable(f"The answer of {name} was cut short.") from None
    said = done.stderr.decode(errors="replace").strip()
    last = said.splitlines()[-1].rstrip(".")[:300] if said else f"it exited with {done.returncode}"
    advice = next((f" {advice}" for sign, advice in _ADVICE.items() if sign in said), "")
    raise Unavailable(f"Cannot reach {name}: {last}.{advice}")


def _run(command: Sequence[str], program: bytes) -> subprocess.CompletedProcess[bytes]:
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe) as child, interruptible(child.pid):
        try:
            output, errors = child.communicate(program, CALL_SECONDS)
        finally:
            child.kill()
    return subprocess.CompletedProcess(command, child.returncode, output, errors)


@cache
def _sources() -> dict[str, str]:
    sources = {"aegis_fleet": "", str(boot.__package__): ""}
    sources |= {f"{boot.__package__}.{path.stem}": path.read_text() for path in Path(boot.__file__).parent.glob("*.py")}
    if (nvml := importlib.util.find_spec("pynvml")) and nvml.origin:
        sources["pynvml"] = Path(nvml.origin).read_text()
    return sources
