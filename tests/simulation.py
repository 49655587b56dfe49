"""A lab whose true gains are known, and whose noise is seeded. A variant is the set of the ideas that it has."""

import asyncio
import math
from dataclasses import dataclass
from random import Random

from aegis.tuning import Budget
from aegis_evolver.search import Checked, Offer, Plan, Proposal, Times, search


@dataclass(frozen=True, eq=False)
class Idea:
    name: str
    gain: float = 1.0
    seconds: float = 1.0  # to check it
    wrong: bool = False
    inert: bool = False  # leaves the fingerprint as it is
    needs: str = ""  # is offered only to a parent with this idea


class Simulation:
    """Times are log-normal. The machine's speed drifts from round to round, and one run in twenty is held up."""

    def __init__(self, ideas, seed=0, noise=0.03, tokens=None):
        self.ideas, self.seed, self.noise, self.tokens = ideas, seed, noise, tokens or {}
        self.timed, self.steps, self.recorded = [], [], []

    def speed(self, variant):
        return math.prod(sorted(idea.gain for idea in variant))

    async def propose(self, step, generator, parent, history):
        self.steps.append(step)
        has = {"", *(idea.name for idea in parent.variant)}
        ideas = [idea for idea in self.ideas[generator] if idea.name not in has and idea.needs in has]
        if generator in self.tokens:  # As a model does, it has one new idea for each call.
            ideas = [idea for idea in ideas if idea.name not in {trial.change for trial in history}][:1]
        proposals = [Proposal("kernel", idea.name, parent.variant | {idea}) for idea in ideas]
        return Offer(proposals, more=generator in self.tokens, tokens=self.tokens.get(generator, 0))

    async def check(self, step, candidate):
        self.steps.append(step)
        fingerprint = str(sorted(idea.name for idea in candidate.variant if not idea.inert))
        seconds = sum(idea.seconds for idea in candidate.variant if idea.name == candidate.change)
        return Checked("wrong" * any(idea.wrong for idea in candidate.variant), fingerprint, seconds=seconds)

    async def time(self, step, arms, rounds, *, fresh):
        self.steps.append(step)
        self.timed += [arm.variant for arm in arms]
        rng = Random(f"{self.seed}/{step}")
        machine = [rng.lognormvariate(0, 0.2) for _ in range(rounds)]
        speeds = [self.speed(arm.variant) for arm in arms]
        times = [[pace * self._luck(rng) / speed for pace in machine] for speed in speeds]
        return Times(times, seconds=0.05 * rounds * len(arms))

    async def vet(self, step, finalist):
        self.steps.append(step)
        return Checked()

    async def record(self, step, trial):
        self.steps.append(step)
        self.recorded.append(trial)

    def _luck(self, rng):
        return rng.lognormvariate(0, self.noise) * (2 if rng.random() < 0.05 else 1)

    def search(self, seconds=1e6, trials=60, tokens=0, router=None, **options):
        budget = Budget(seconds=seconds, trials=trials, tokens=tokens)
        plan = Plan("simulated", tuple(self.ideas), budget, self.seed, paid=frozenset(self.tokens), **options)
        return asyncio.run(search(self, frozenset(), plan, router))


class Uniform:
    def choose(self, generators, rng):
        return rng.choice(generators)

    def observe(self, *_):
        pass


def no_ops(seed, noise=0.1):
    return Simulation({name: [Idea(f"{name}{n}") for n in range(20)] for name in "abc"}, seed, noise)


def mixed(seed):
    """Six generators, whose chances of a gain and whose costs are drawn independently. Some spend tokens."""
    rng, ideas = Random(seed), {}
    for name in "abcdef":
        chance, seconds = rng.choice((0, 0.05, 0.2, 0.5)), rng.choice((1, 3, 10))
        gains = (rng.uniform(1.05, 1.2) if rng.random() < chance else rng.uniform(0.8, 1) for _ in range(40))
        ideas[name] = [Idea(f"{name}{n}", gain, seconds) for n, gain in enumerate(gains)]
    return Simulation(ideas, seed, tokens={"e": 1000, "f": 4000})


def routed(seed, router=None, **options):
    """The true speed of a search's winner."""
    lab = mixed(seed)
    winner = lab.search(seconds=300, tokens=40_000, router=router, **options).winner
    return lab.speed(winner.variant) if winner else 1.0
