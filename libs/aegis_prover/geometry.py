"""Splitting an offset into an index for each dimension, which turns most questions about products into linear ones."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations, islice, pairwise

from aegis_prover.accesses import Access
from aegis_prover.rewriting import Substitution, atoms_of
from aegis_prover.terms import FALSE, Bool, Int, every, lift, long_division, product
from aegis_prover.traces import Dims, Frame, Pointer, row_major

MAX_GROUPINGS = 6


def split(offset: Int, dims: Dims) -> tuple[Int, ...] | None:
    """Indices whose strides add up to exactly the offset. They may well be out of range."""
    indices = [lift(0)] * len(dims)
    single = all(size.constant == 1 for size, _ in dims)  # Then no longer dimension can take the offset.
    for place in sorted(range(len(dims)), key=lambda place: _weight(dims[place][1]), reverse=True):
        size, stride = dims[place]
        if size.constant != 1 or single:
            indices[place], offset = long_division(offset, stride)
    return tuple(indices) if offset.constant == 0 else None


def in_range(indices: tuple[Int, ...], dims: Dims) -> Bool:
    return every(index.within(0, size) for index, (size, _) in zip(indices, dims, strict=True))


def is_zero(term: Int) -> Bool:
    """Digit by digit, where it has digits: `32*tile + lane` is zero only if both are, for a lane within ±31."""
    for base in sorted({abs(coefficient) for _, coefficient in term.args} - {1}):
        high, low = long_division(term, lift(base))
        if -base < low.lo and low.hi < base:
            return is_zero(high) & low.equals(0)
    return term.equals(0)


def tilings(frame: Frame) -> list[Dims]:
    """Ways to index a whole frame, each of which reaches each element once."""
    sizes, found = [size for size, _ in frame.dims], [frame.dims]
    if frame.gapped is FALSE:  # Then neighbouring dimensions can be taken as one, as kernels often take them.
        for count in reversed(range(len(sizes))):
            for cuts in islice(combinations(range(1, len(sizes)), count), MAX_GROUPINGS):
                found.append(row_major([product(sizes[a:b]) for a, b in pairwise((0, *cuts, len(sizes)))]))
    return list(dict.fromkeys(found))


def coordinates(access: Access) -> Iterator[tuple[Int, Dims, tuple[Int, ...]]]:
    """An origin in the frame, dimensions from there that stay inside it, and the access's indices along them."""
    pointer = access.pointer
    for origin, dims in dict.fromkeys([(pointer.start, pointer.view), *((lift(0), t) for t in tilings(pointer.frame))]):
        if (indices := split(access.place - origin, dims)) is not None:
            yield origin, dims, indices


def fork(*accesses: Access) -> Bool | None:
    """A condition on the sizes alone that a stride depends on, such as which layout an input has."""
    terms = [term for a in accesses for term in (a.place, *(stride for _, stride in a.pointer.frame.dims))]
    conditions = (atom.args[0] for term in terms for atom in atoms_of(term) if atom.op == "ite")
    return next((c for c in conditions if all(atom.origin == "size" for atom in c.variables)), None)


def rewritten(access: Access, change: Substitution) -> Access:
    def dims(old: Dims) -> Dims:
        return tuple((change(size), change(stride)) for size, stride in old)

    old, frame = access.pointer, access.pointer.frame
    frame = replace(frame, dims=dims(frame.dims), extent=change(frame.extent), gapped=change(frame.gapped))
    pointer = Pointer(old.name, frame, change(old.start), dims(old.view), old.bits, old.contents)
    return replace(access, pointer=pointer, offset=change(access.offset), active=change(access.active))


def _weight(stride: Int) -> tuple[int, int]:
    return max((len(monomial) for monomial, _ in stride.args), default=0), stride.hi
