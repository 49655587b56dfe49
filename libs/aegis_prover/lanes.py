"""One element of a tensor inside a kernel, as a term.

Sums and products wrap harmlessly, so they are left as mathematics. Wherever a machine would look at the bits (to
compare, divide, widen or address), the value gains a demand that it fit its type.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from aegis_prover.rewriting import as_atom
from aegis_prover.terms import TRUE, Bool, Int, ite
from aegis_prover.traces import Pointer
from aegis_prover.ttir import Unmodelled

Index = tuple[Int, ...]
# A condition under which a term is what the machine computes, and the line that needs it.
Demand = tuple[Bool, str]


@dataclass(frozen=True)
class Lane:
    term: Int  # for a pointer, its offset in elements; for an i1, 0 or 1
    demands: tuple[Demand, ...] = ()
    pointer: Pointer | None = None

    @classmethod
    def of(cls, truth: Bool, *demands: Demand) -> "Lane":
        return cls(ite(truth, 1, 0), tuple(dict.fromkeys(demands)))

    @property
    def truth(self) -> Bool:
        atom = as_atom(self.term)
        if atom and atom.op == "ite" and (atom.args[1].constant, atom.args[2].constant) == (1, 0):
            condition: Bool = atom.args[0]
            return condition
        return ~self.term.equals(0)

    def demanding(self, condition: Bool, where: str) -> "Lane":
        return self if condition is TRUE else Lane(self.term, (*self.demands, (condition, where)), self.pointer)

    def demands_if(self, used: Bool) -> tuple[Demand, ...]:
        """A value that is not used may be anything."""
        return tuple((guarded, where) for demand, where in self.demands if (guarded := ~used | demand) is not TRUE)

    def and_then(self, test: "Lane") -> "Lane":
        return Lane.of(self.truth & test.truth, *self.demands, *test.demands_if(self.truth))

    def negated(self) -> "Lane":
        return Lane.of(~self.truth, *self.demands)

    def choose(self, then: "Lane", otherwise: "Lane") -> "Lane":
        if then.pointer != otherwise.pointer:
            raise Unmodelled("the kernel chooses between tensors at run time")
        demands = (*self.demands, *then.demands_if(self.truth), *otherwise.demands_if(~self.truth))
        return Lane(ite(self.truth, then.term, otherwise.term), tuple(dict.fromkeys(demands)), then.pointer)


def one_of(ways: Sequence[tuple[Lane, Lane]]) -> Lane:
    """Where paths meet: each has the condition for taking it, and the value that it brings. One of them is taken."""
    *others, (_, lane) = ways
    for taken, brought in others:
        lane = taken.choose(brought, lane)
    return lane


def joined(term: Int, *sources: Lane) -> Lane:
    """The result of an operation, which keeps its operands' demands and the first one's tensor."""
    return Lane(term, tuple(dict.fromkeys(d for source in sources for d in source.demands)), sources[0].pointer)
