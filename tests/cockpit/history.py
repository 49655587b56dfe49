"""A home with a run of each kind, all made by the product itself."""

import asyncio
import io
import lzma
from dataclasses import dataclass
from pathlib import Path

import pytest

from aegis.gathering import gather
from aegis.history import transfer
from aegis.history.audit import Trust
from aegis.pulls import Destination
from aegis.settings import load_settings
from aegis.store import embedded_store
from aegis.submission import Submission
from aegis_cli.embedded import Embedded
from aegis_fleet.captures import save_capture
from cockpit.rig import H100_EXPORT
from commands import aegis
from fleet.cluster.rig import GPU, Cluster, eventually, job, log_server
from fleet.trees import Tree
from models.scripted import Scripted, failed
from servers import api_server
from targets import SMALL, UNMASKED_STORE, double

MARKUP = "<img src=x onerror=alert(1)>"
NODES = ("gpu-01", "gpu-02", "gpu-03")


@dataclass(frozen=True)
class History:
    home: Path
    heal: str
    tune: str  # imported, and so signed by a key that this home does not have
    nodes: str
    cluster: str


def make_history(folder, server, searched):
    with pytest.MonkeyPatch.context() as patch, embedded_store(folder / "home") as store, Scripted() as code_host:
        patch.setenv("AEGIS_HOME", str(folder / "home"))
        asyncio.run(_copy(searched.store, store))
        runs = _heal(folder, server, store, code_host), searched.report.run, _check_nodes(folder), _bring_up(folder)
        asyncio.run(_import(lzma.decompress(H100_EXPORT.read_bytes()), store))
    return History(folder / "home", *runs)


async def _copy(source, store):
    lines = "\n".join([line async for line in transfer.export(source.log, source.blobs)])
    await _import(lines.encode(), store)


async def _import(export, store):
    await transfer.import_lines(io.BytesIO(export), store.log, store.blobs, Trust())


def _heal(folder, server, store, code_host):
    remark = ("x * 2)\n", f"x * 2)  # {MARKUP}\n")
    target = double(folder, SMALL, UNMASKED_STORE, remark, name=f"{MARKUP}.py")
    settings = load_settings().model_copy(update={"github_url": f"{code_host.url}/api/v3"})
    code_host.listing = failed(404)  # It has no such repository, so the draft is made without one.
    draft = Destination(repository="acme/kernels", dry_run=True)
    submission = Submission("heal", str(target), target.name, gather(target), 900, "cpu", pull_request=draft)
    return asyncio.run(Embedded(store, server, settings).run(submission, lambda record: None))[0].run


def _check_nodes(folder):
    """All are sound at first. Then the second loses a GPU, and is checked again."""
    trees = {name: Tree() for name in NODES}

    def check(label, names):
        for name in names:
            save_capture(trees[name].capture(), folder / label / name)
        roots = (f"--root={folder / label / name}" for name in names)
        return aegis("node", "check", *roots, "--waive", "collective").lines[0]["run"]

    check("before", NODES)
    trees["gpu-02"].gpus.pop()
    return check("after", ["gpu-02"])


def _bring_up(folder):
    """It gets as far as waiting for devices that the nodes have not registered."""
    (servers := folder / "servers").mkdir()
    with api_server(servers) as api, log_server(api.certificate) as logs:
        eventually(lambda: api.ask("GET", "/api/v1/namespaces/default").status == 200)
        cluster = Cluster(folder, api, logs)
        cluster.write(job("train", {GPU: 1}))
        return cluster.apply(code=3).json["run"]
