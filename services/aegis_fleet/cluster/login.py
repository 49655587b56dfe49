"""Gets a user's credential. No message here holds one.

Exec plugins are run here because lightkube's own support lacks the v1 protocol, certificates and a time limit.
"""

import base64
import json
import os
import subprocess
import sys
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from cryptography import x509

from aegis.errors import BadInput, CannotCheck
from aegis_fleet.cluster.kubeconfig import Context
from aegis_fleet.cluster.objects import Json, array, dig, entries, table

# Long enough for a person to sign in with a browser.
LOGIN_SECONDS = 300


def credential(context: Context) -> Json:
    """A kubeconfig's user, with a token or a certificate in place of any way to get one."""
    user = dict(context.user.fields)
    if plugin := user.pop("exec", None):
        user |= _run(table(plugin), context)
    if provider := user.pop("auth-provider", None):
        if not (token := dig(provider, "config", "id-token")):
            raise BadInput(f"{context.user.place}: kubectl has dropped this auth-provider. Use its exec plugin.")
        user["token"] = token
    if file := user.pop("tokenFile", None):
        user["token"] = Path(file).read_text(errors="replace")
    if "token" in user:
        user["token"] = str(user["token"]).strip()
        if not (user["token"].isascii() and user["token"].isprintable()):  # An HTTP library's complaint would quote it.
            raise BadInput(f"The token of {context.who} has a line break, or a character that is not ASCII.")
    return user


def expiry(user: Json) -> datetime | None:
    """When the credential ran out, if it says so and it has. Only the server's word decides that it is refused."""
    ends = []
    with suppress(ValueError, KeyError, OSError):
        data = user.get("client-certificate-data")
        pem = base64.b64decode(data) if data else Path(user["client-certificate"]).read_bytes()
        ends.append(x509.load_pem_x509_certificate(pem).not_valid_after_utc)
    with suppress(ValueError, LookupError, TypeError, OverflowError, OSError):
        claims = json.loads(base64.urlsafe_b64decode(user["token"].split(".")[1] + "=="))
        ends.append(datetime.fromtimestamp(claims["exp"], UTC))
    with suppress(ValueError, KeyError, TypeError):
        ends.append(datetime.fromisoformat(user["expires"]).astimezone(UTC))
    return min((end for end in ends if end < datetime.now(UTC)), default=None)


def _run(plugin: Json, context: Context) -> Json:
    command = str(plugin.get("command"))
    subject = f"The login command of {context.who}, {Path(command).name},"
    interactive = plugin.get("interactiveMode") != "Never" and sys.stdin is not None and sys.stdin.isatty()
    spec: Json = {"interactive": interactive} | (
        {"cluster": _cluster(context)} if plugin.get("provideClusterInfo") else {}
    )
    request = {"apiVersion": plugin.get("apiVersion"), "kind": "ExecCredential", "spec": spec}
    env = {str(each.get("name")): str(each.get("value", "")) for each in entries(plugin, "env")}
    try:
        done = subprocess.run(  # Its standard error is the terminal's, where it may prompt, and stays out of the log.
            [command, *map(str, array(plugin, "args"))],
            env=os.environ | env | {"KUBERNETES_EXEC_INFO": json.dumps(request)},
            stdin=None if interactive else subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            timeout=LOGIN_SECONDS,
        )
    except OSError as error:
        raise CannotCheck(
            f"{subject} cannot be run: {error.strerror}. {plugin.get('installHint') or ''}".strip()
        ) from None
    except subprocess.TimeoutExpired:
        raise CannotCheck(f"{subject} gave no answer in {LOGIN_SECONDS} s.") from None
    if done.returncode:
        raise CannotCheck(f"{subject} exited with {done.returncode}. If its session has expired, sign in again.")
    status: Json = {}
    with suppress(ValueError):
        status = table(json.loads(done.stdout), "status")
    pems = {
        "client-certificate-data": status.get("clientCertificateData"),
        "client-key-data": status.get("clientKeyData"),
    }
    user = {key: base64.b64encode(str(pem).encode()).decode() for key, pem in pems.items() if pem}
    user |= {"token": status["token"]} if status.get("token") else {}
    if not user:
        raise CannotCheck(f"{subject} did not print an ExecCredential with a token or a certificate.")
    return user | {"expires": status.get("expirationTimestamp")}


def _cluster(context: Context) -> Json:
    fields = dict(context.cluster.fields)
    if file := fields.pop("certificate-authority", None):
        fields["certificate-authority-data"] = base64.b64encode(Path(file).read_bytes()).decode()
    own = [each for each in entries(fields, "extensions") if each.get("name") == "client.authentication.k8s.io/exec"]
    fields.pop("extensions", None)
    return fields | ({"config": own[0].get("extension")} if own else {})
