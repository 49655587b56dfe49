"""A plan, and taking it. The rails are turned on last, and only where traffic is seen to leave by them."""

import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from aegis.errors import BadInput, CannotCheck, Unavailable
from aegis.model import Model, sha256
from aegis.summaries import plural
from aegis_fleet.checks.host import locks_too_little
from aegis_fleet.checks.traffic import rail_problems, was_tried
from aegis_fleet.configure import wanted
from aegis_fleet.configure.steps import Order, Step, carry_out
from aegis_fleet.facts import Facts
from aegis_fleet.inventory import Host, Inventory
from aegis_fleet.journal import Journal
from aegis_fleet.nodes import Survey, survey_hosts
from aegis_fleet.parallel import in_parallel
from aegis_fleet.profiles import Profile
from aegis_fleet.wording import listed

CARRIER_SECONDS = 30.0


@dataclass(frozen=True)
class HostPlan:
    steps: Sequence[Step]
    settings: Step | None
    settings_differ: bool
    refusal: str  # why the rails may not be turned on, as things stand

    @property
    def enabling(self) -> Step | None:
        return self.settings if self.settings_differ else None

    @property
    def changes(self) -> list[Step]:
        return [*self.steps, *filter(None, [self.enabling])]


@dataclass(frozen=True)
class Plan:
    inventory: Inventory
    hosts: Mapping[str, HostPlan]

    @property
    def size(self) -> int:
        return sum(len(host.changes) for host in self.hosts.values())

    @property
    def summary(self) -> str:
        return f"{plural(self.size, 'change')} on {plural(sum(bool(h.changes) for h in self.hosts.values()), 'host')}"

    @property
    def text(self) -> str:
        """All that will be done and where, and nothing that varies from one look to the next."""
        lines = []
        for name, plan in self.hosts.items():
            lines.append(f"{name} ({_whereabouts(self.inventory.hosts[name])}):")
            body = [line for step in plan.steps for line in step.lines()]
            if plan.enabling:
                body += ["then, only if traffic leaves by each rail:", *plan.enabling.lines()]
            lines += [f"  {line}" for line in body or ["nothing to change"]]
        return "".join(f"{line}\n" for line in lines)

    @property
    def digest(self) -> str:
        return sha256(self.text)


class Outcome(Model):
    changed: tuple[str, ...] = ()
    failure: str = ""
    refusal: str = ""
    reboot: tuple[str, ...] = ()  # why one is due


def make_plan(inventory: Inventory, survey: Survey) -> Plan:
    if survey.unreachable:
        raise Unavailable(f"Nothing was changed. {listed(survey.unreachable.values(), ' ')}")

    def plan_for(name: str) -> HostPlan:
        host, facts = inventory.hosts[name], survey.facts[name]
        try:
            steps, enabling = wanted.preparation(inventory, host, facts), wanted.enabling(facts)
        except BadInput as error:
            raise BadInput(f"Nothing was changed. hosts.{name}: {error}") from None
        due = []
        for step, answer in carry_out(Order(host=host, steps=(*steps, *filter(None, [enabling])), apply=False)):
            if answer.problem:
                raise CannotCheck(f"Nothing was changed. On {name}, cannot plan to {step.title}: {answer.problem}.")
            due += [step] * answer.changes
        return HostPlan([step for step in due if step != enabling], enabling, enabling in due, refusal(facts))

    return Plan(inventory, in_parallel(inventory.hosts, plan_for))


def refusal(facts: Facts) -> str:
    problems = [problem for name in facts.rail_interfaces for problem in rail_problems(facts, name)]
    untried = [
        name for name in facts.rail_interfaces if name not in facts.primary_interfaces and not was_tried(facts, name)
    ]
    unseen = f"no traffic was seen to leave by {listed(untried)}, which takes a second host in the inventory"
    return listed(problems, "; ") or unseen * bool(untried)


def apply_plan(plan: Plan, survey: Survey, journal: Journal) -> tuple[Survey, dict[str, Outcome]]:
    """Returns the nodes as they are afterwards."""
    inventory, digest = plan.inventory, plan.digest
    changed: dict[str, list[str]] = {name: [] for name in plan.hosts}
    failures, refusals = dict[str, str](), dict[str, str]()

    def take(name: str, steps: Sequence[Step]) -> None:
        for step, answer in carry_out(Order(host=inventory.hosts[name], steps=tuple(steps), apply=True)):
            if answer.problem:
                failures[name] = f"could not {step.title}: {answer.problem}"
                journal.step(f"configure {name}", "fail", failures[name])
            elif answer.changes:
                changed[name].append(step.title)
                journal.changed(name, step.title, digest)

    def enable(name: str) -> None:
        approved, facts = plan.hosts[name].enabling, survey.facts.get(name)
        if facts is None or name in failures:
            return
        if reason := refusal(facts):
            refusals[name] = reason
        elif wanted.enabling(facts) != plan.hosts[name].settings:
            refusals[name] = "its NCCL settings are no longer those that were approved. Run this again to see them"
        elif approved:
            take(name, [approved])
        if name in refusals:
            journal.step(f"enable the rails of {name}", "blocked", refusals[name])

    in_parallel(plan.hosts, lambda name: take(name, plan.hosts[name].steps))
    if any(changed.values()):
        survey = _once_links_are_up(inventory, journal)
    in_parallel(plan.hosts, enable)
    if any(host.enabling and host.enabling.title in changed[name] for name, host in plan.hosts.items()):
        survey = survey_hosts(inventory, journal)
    return survey, {
        name: Outcome(
            changed=tuple(changed[name]),
            failure=failures.get(name, ""),
            refusal=refusals.get(name, ""),
            reboot=tuple(
                _reasons_to_reboot(survey.facts.get(name, Facts()), inventory.profile, failures.get(name, ""))
            ),
        )
        for name in plan.hosts
    }


def _once_links_are_up(inventory: Inventory, journal: Journal) -> Survey:
    """A NIC takes seconds to find its carrier after it is enabled, or given another MTU."""
    deadline = time.monotonic() + CARRIER_SECONDS
    while True:
        survey = survey_hosts(inventory, journal)
        links = (facts.interface(name) for facts in survey.facts.values() for name in facts.rail_interfaces)
        if time.monotonic() > deadline or not any(link and link.enabled and not link.up for link in links):
            return survey
        time.sleep(CARRIER_SECONDS / 6)


def _reasons_to_reboot(facts: Facts, profile: Profile, failure: str) -> Iterator[str]:
    if failure and not failure.startswith("could not run modprobe"):
        return
    if facts.driver.mismatched:
        yield "the old driver is still loaded"
    if "nouveau" in (facts.modules or ()) and "nvidia" in profile.modules_for(facts):
        yield "nouveau is still loaded (first rebuild the initramfs, if that loads it)"
    if facts.memory.hugepages is not None and facts.memory.hugepages < profile.hugepages_for(facts):
        yield "memory is too fragmented for all of the hugepages"
    if locks_too_little(facts):
        yield "running services keep their old limit on locked memory"


def _whereabouts(host: Host) -> str:
    if host.local:
        return "this machine"
    return f"{host.user}@" * bool(host.user) + str(host.address) + f", port {host.port}" * bool(host.port)
