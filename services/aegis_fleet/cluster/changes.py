"""Every write to a cluster goes through here, and so into the log."""

from aegis_fleet.cluster.api import Api
from aegis_fleet.cluster.objects import Json, Step, dig, new
from aegis_fleet.cluster.ordering import Item
from aegis_fleet.cluster.preflight import Preflight, same
from aegis_fleet.journal import Journal


class Changer:
    """Exists only for an approved plan. It says what it will do first, since it may be killed before it can report."""

    def __init__(self, api: Api, journal: Journal, plan_digest: str, preflight: Preflight, *, force: bool) -> None:
        self._api, self._journal, self._digest, self._force = api, journal, plan_digest, force
        self._due = {manifest for manifest, change in preflight.changes.items() if change != "none"}
        self.made: list[str] = []

    def is_due(self, item: Item) -> bool:
        """An object is applied once at most, so a job that is deleted meanwhile is not launched again."""
        return item.manifest in self._due

    def apply(self, item: Item, live: Json | None) -> Json:
        subject = str(item.manifest.ref)
        self._journal.step(item.step, "waiting", f"applying {subject}")
        applied = self._api.apply(item.manifest.body, force=self._force)
        self._due.remove(item.manifest)
        if live is None or not same(live, applied):
            self._record(subject, f"{'updated' if live else 'created'}, uid {applied['metadata']['uid']}")
        return applied

    def label(self, step: Step, node: Json, key: str, value: str | None, why: str) -> None:
        """None removes the label. `node` is brought up to date."""
        name, words = node["metadata"]["name"], f"set {key}={value}" if value else f"remove {key}"
        if dig(node, "metadata", "labels", key) != value:
            self._journal.step(step, "waiting", f"labelling Node {name}: {words}")
            node.update(self._api.merge(new("v1", "Node", name), {"labels": {key: value}}))
            self._record(f"Node {name}", f"{words}: {why}")

    def annotate(self, item: Item, key: str, value: str) -> None:
        self._api.merge(item.manifest.body, {"annotations": {key: value}})
        self._record(str(item.manifest.ref), f"set {key}={value}")

    def _record(self, subject: str, summary: str) -> None:
        self._journal.changed(subject, summary, self._digest)
        self.made.append(f"{subject}: {summary}")
