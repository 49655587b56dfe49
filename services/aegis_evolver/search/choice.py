"""What to try next: a parent, mostly the leader, and then one of the generators that have something for it."""

from dataclasses import dataclass
from random import Random
from typing import Generic

from aegis_evolver.search.backlog import Backlog, Source
from aegis_evolver.search.bandit import Router
from aegis_evolver.search.lab import Candidate, Plan, V
from aegis_evolver.search.population import Population

# How often a parent is passed over for the next best.
WANDERING = 0.2


@dataclass(frozen=True)
class Slot(Generic[V]):
    parent: Candidate[V]
    generator: str
    leading: bool
    repeats: bool  # whether an idea may be tried again that was no gain on another parent

    @property
    def source(self) -> Source:
        return self.parent.number, self.generator


class Chooser(Generic[V]):
    def __init__(self, plan: Plan, router: Router, population: Population[V], backlog: Backlog[V]) -> None:
        self._plan, self._router, self._population, self._backlog = plan, router, population, backlog
        self._rng = Random(plan.seed)

    def choose(self, count: int, *, may_pay: bool, may_repeat: bool) -> list[Slot[V]]:
        """None if nothing is left to try."""
        menus = self._menus(may_pay, repeats=False) or (self._menus(may_pay, repeats=True) if may_repeat else [])
        if not menus:
            return []
        if openers := [slot for slot in menus[0].values() if slot.leading and slot.generator in self._plan.openers]:
            return openers[:count]
        chosen = [self._wander(menus) for _ in range(count)]
        return [menu[self._router.choose(list(menu), self._rng)] for menu in chosen]

    def _menus(self, may_pay: bool, *, repeats: bool) -> list[dict[str, Slot[V]]]:
        menus: list[dict[str, Slot[V]]] = []
        for parent in self._population.parents():
            # What could be tried on the leader is, so that no winner carries a change that it never needed.
            taken = menus[0] if menus and self._population.is_stepping_stone(parent) else {}
            slots = (Slot(parent, name, not menus, repeats) for name in self._plan.generators if name not in taken)
            menus.append({slot.generator: slot for slot in slots if self._is_open(slot, may_pay)})
        return [menu for menu in menus if menu]

    def _is_open(self, slot: Slot[V], may_pay: bool) -> bool:
        if self._backlog.is_bare(slot.source):
            return may_pay or slot.generator not in self._plan.paid
        return self._backlog.peek(slot.source, leading=slot.leading, repeats=slot.repeats) is not None

    def _wander(self, menus: list[dict[str, Slot[V]]]) -> dict[str, Slot[V]]:
        return next((menu for menu in menus if self._rng.random() >= WANDERING), menus[0])
