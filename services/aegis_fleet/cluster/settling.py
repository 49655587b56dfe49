"""Brings a step's objects as far as they can go now. Without a changer, it only says how far they are."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from aegis.events import StepStatus
from aegis_fleet.cluster import refusals
from aegis_fleet.cluster.api import Api, Refused
from aegis_fleet.cluster.capacity import Room, demands
from aegis_fleet.cluster.changes import Changer
from aegis_fleet.cluster.dependencies import Need
from aegis_fleet.cluster.objects import Json, Manifest, dig, holds
from aegis_fleet.cluster.ordering import Item
from aegis_fleet.cluster.placement import GANG_LABEL, gang_of
from aegis_fleet.cluster.plan import Plan, is_current
from aegis_fleet.cluster.readiness import Outcome, combined, ending, ends, is_bound, launched, readiness


class Progress(NamedTuple):
    outcome: Outcome
    live: Json | None = None  # once it is as the plan has it

    def meets(self, need: Need) -> bool:
        if self.live is None or need.until == "applied":
            return self.live is not None
        return self.outcome.passed and (need.until == "ready" or readiness(self.live, nodes_needed=1).passed)


class Settler:
    """Good for one look at the cluster."""

    def __init__(self, plan: Plan, api: Api, changer: Changer | None) -> None:
        self._plan, self._api, self._changer = plan, api, changer
        self.progress: dict[Manifest, Progress] = {}
        self.validated: Sequence[Json] = ()
        self.more_may_join = False  # whether a node was left out only because its devices are not registered yet

    def settle(self, items: Iterable[Item]) -> Outcome:
        """An object that must wait holds up only those that need it."""
        outcomes = []
        for item in items:
            progress = self.progress[item.manifest] = self._advance(item)
            status, detail = progress.outcome
            outcomes.append(Outcome(status, detail and f"{item.manifest.ref} {detail}"))
        return combined(outcomes)

    def pods(self, manifest: Manifest, live: Json, label: str = GANG_LABEL) -> list[Json]:
        """Not those that an earlier object of the same name left behind."""
        found = self._api.every("v1", "pods", manifest.ref.namespace, label=f"{label}={gang_of(manifest.ref)}")
        return [pod for pod in found if pod["metadata"]["creationTimestamp"] >= live["metadata"]["creationTimestamp"]]

    def _advance(self, item: Item) -> Progress:
        manifest, live = item.manifest, self._api.get(item.manifest.body)
        if not is_current(manifest, live) or (self._changer and self._changer.is_due(item)):
            if obstacle := self._obstacle(item, live):
                return Progress(obstacle)
            if not self._changer:
                return Progress(Outcome("waiting", "differs from the plan" if live else "is not applied yet"))
            if not self._changer.is_due(item):
                return Progress(Outcome("fail", "was changed or deleted by something else during this apply"))
            try:
                live = self._changer.apply(item, live)
            except Refused as refused:
                status: StepStatus = "waiting" if refusals.may_pass(refused) else "fail"
                return Progress(Outcome(status, f"is refused: {refusals.reason(manifest, refused)}"))
        assert live is not None
        if groups := demands(manifest.body):
            return Progress(launched(live, self.pods(manifest, live), sum(pods.count for pods in groups)), live)
        started = ends(live) and (dig(live, "status", "active") or holds(live, "Running", "Ready"))
        if started and item.step == "workload":
            return Progress(ending(live) or Outcome("pass", "has started"), live)
        return Progress(readiness(live, self._plan.needed), live)

    def _obstacle(self, item: Item, live: Json | None) -> Outcome | None:
        if need := next((need for need in item.needs if not self.progress[need.on].meets(need)), None):
            return Outcome("waiting", f"is blocked by {need.on.ref}")
        if not self._api.serves(item.manifest.body):
            return Outcome("waiting", f"needs the CRD of {item.manifest.body['apiVersion']}, which the cluster lacks")
        if demands(item.manifest.body) and not (live and ends(live)):  # An update gives a job no new pods.
            return self._shortage(item.manifest)
        return None

    def _shortage(self, manifest: Manifest) -> Outcome | None:
        wanted = demands(manifest.body)
        if never := Room(self.validated).place(wanted):
            return Outcome("waiting" if self.more_may_join else "fail", never)
        running = list(self._api.every("v1", "pods", field="status.phase!=Succeeded,status.phase!=Failed"))
        room = Room(self.validated, (pod for pod in running if not _belongs(pod, manifest)))
        for other in (item.manifest for item in self._plan.items if item.manifest is not manifest):
            groups = demands(other.body) if other.kind != "CronJob" else []
            if groups and (live := self._api.get(other.body)) and not ending(live):
                # It was launched first, so the room for its pods is taken even if they are not on nodes yet.
                bound = sum(_belongs(pod, other) and is_bound(pod) for pod in running)
                for pods in sorted(groups, key=lambda pods: pods.count, reverse=True):
                    room.place([replace(pods, count=max(0, pods.count - bound))])
                    bound = max(0, bound - pods.count)
        return Outcome("waiting", now) if (now := room.place(wanted)) else None


def _belongs(pod: Json, manifest: Manifest) -> bool:
    metadata, ref = pod["metadata"], manifest.ref
    leaving = "deletionTimestamp" in metadata
    return not leaving and (metadata["namespace"], dig(metadata, "labels", GANG_LABEL)) == (ref.namespace, gang_of(ref))
