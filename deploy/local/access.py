"""How a person reaches the stack: the addresses that they chose, and files for the ports that each start picks."""

import json
import shlex
import socket
from pathlib import Path

from aegis.addresses import Address
from aegis.errors import BadInput
from local.host import LocalError, write_private
from local.nats import Nats
from local.stack import Stack


def check_free(text: str, flag: str) -> None:
    """The gateway would find this out too, but only after everything else has started."""
    try:
        address = Address.parse(text, flag)
        family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
        socket.create_server((address.host, address.port), family=family).close()
    except BadInput as error:
        raise LocalError(str(error)) from None
    except OSError:
        advice = f'Choose another with `make up UP_FLAGS="{flag} HOST:PORT"`.'
        raise LocalError(f"Cannot listen on {text}: it is in use, or not this machine's. {advice}") from None


def write_admin_env(stack: Stack, nats: Nats) -> Path:
    """For commands that have no --server. The attestor's home gives an audit its key and its copies of seals."""
    variables = nats.env("admin") | {"AEGIS_HOME": str(stack.home("attestor")), "AEGIS_TOKEN": stack.token}
    (path := stack.folder / "secrets/admin.sh").unlink(missing_ok=True)
    write_private(path, "".join(f"export {name}={shlex.quote(value)}\n" for name, value in variables.items()))
    return path


def write_monitors(stack: Stack) -> Path:
    """In the format of Prometheus's file-based discovery."""
    groups = [
        {"targets": [stack.monitor(name).removeprefix("http://")], "labels": {"job": f"aegis-{name}"}}
        for name in stack.services
    ]
    (path := stack.folder / "monitors.json").write_text(json.dumps(groups, indent=1) + "\n")
    return path
