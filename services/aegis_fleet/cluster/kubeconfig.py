"""Chooses a cluster and a user from kubeconfig files, as kubectl does."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

from aegis.documents import Document, did_you_mean, read_documents
from aegis.errors import BadInput
from aegis_fleet.cluster.objects import Json, array, dig, table

MAX_KUBECONFIG_BYTES = 16 * 2**20
FILES = ("certificate-authority", "client-certificate", "client-key", "tokenFile")


@dataclass(frozen=True)
class Entry:
    """A named cluster, user or context."""

    name: str
    place: str
    fields: Json = field(repr=False)


@dataclass(frozen=True)
class Context:
    name: str
    cluster: Entry
    user: Entry

    @property
    def server(self) -> str:
        """Fit to show: a password in the URL is left out."""
        url = urlsplit(self.cluster.fields["server"])
        return f"{url.scheme}://{url.netloc.rpartition('@')[2]}{url.path.rstrip('/')}"

    @property
    def who(self) -> str:
        return f"user {self.user.name!r} ({self.user.place})"


def choose_context(path: Path | None, name: str | None) -> Context:
    """Without a path, the files in KUBECONFIG are merged, and the first to give a name wins."""
    if path is None and (listing := os.environ.get("KUBECONFIG")):
        given = [Path(part) for part in listing.split(os.pathsep) if part]
        paths = [each for each in given if each.exists()] or given[:1]
    else:
        paths = [path or Path.home() / ".kube/config"]
    documents = [each for file in paths for each in read_documents(file, "a kubeconfig", MAX_KUBECONFIG_BYTES)]
    where = ", ".join(map(str, paths))
    name = name or next(filter(None, (dig(each.data, "current-context") for each in documents)), None)
    if not name:
        raise BadInput(f"{where}: no current-context is set. Choose one with --context.")
    context = _entry(documents, "context", str(name), where)
    cluster = _entry(documents, "cluster", str(context.fields.get("cluster")), context.place)
    user = context.fields.get("user")
    _check_server(cluster)
    return Context(
        context.name, cluster, _entry(documents, "user", str(user), context.place) if user else Entry("", where, {})
    )


def _entry(documents: list[Document], kind: str, name: str, asked_at: str) -> Entry:
    names = []
    for document in documents:
        for index, each in enumerate(array(document.data, f"{kind}s")):
            names.append(str(dig(each, "name")))
            if names[-1] == name:
                return Entry(name, document.place(f"{kind}s", index), _anchored(table(each, kind), document.path))
    raise BadInput(f"{asked_at}: there is no {kind} {name!r}. {did_you_mean(name, names) if names else ''}".strip())


def _anchored(fields: Json, file: Path) -> Json:
    """A relative path is relative to the kubeconfig that has it. An empty value is no value."""
    folder = file.absolute().parent
    fields = {key: value for key, value in fields.items() if value not in (None, "")}
    fields |= {key: str(folder / str(fields[key])) for key in FILES if key in fields}
    if os.sep in (command := str(dig(fields, "exec", "command"))):
        fields["exec"] = fields["exec"] | {"command": str(folder / command)}
    return fields


def _check_server(cluster: Entry) -> None:
    try:
        url = urlsplit(server if isinstance(server := cluster.fields.get("server"), str) else "")
        usable = url.scheme in ("https", "http") and url.hostname and url.port != 0
    except ValueError:
        usable = False
    if not usable:
        raise BadInput(f"{cluster.place}: cluster {cluster.name!r} needs a `server`, such as https://HOST:6443.")
