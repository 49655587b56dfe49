"""The shape and the strides of what each operator makes. Any other operator stops the proof."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import torch

from aegis_prover.terms import FALSE, TRUE, Int, every, lift, maximum
from aegis_prover.traces import Filled, Frame, Span
from aegis_sandbox.adapter.modes import by_name, map_tensors, mutated, tensors_in, unobserved
from aegis_sandbox.adapter.symbolic import ghosts
from aegis_sandbox.adapter.symbolic.ghosts import Ghost, allocate, left_blank, note_read
from aegis_sandbox.adapter.symbolic.numbers import Real, is_row_major, is_symbolic, term_of, wrap
from aegis_sandbox.adapter.symbolic.path import PATH, unmodelled
from aegis_sandbox.adapter.symbolic.rearranging import SHAPES
from aegis_sandbox.adapter.symbolic.views import VIEWS

Arguments = dict[str, Any]

_FILLED = {"zeros": 0, "ones": 1, "empty": None, "full": None, "rand": None, "randn": None, "randint": None}
_REDUCTIONS = frozenset(
    "sum mean prod amax amin max min argmax argmin any all var std logsumexp linalg_vector_norm".split()
)
_SAME_SHAPE = frozenset("_softmax _log_softmax bernoulli cumsum cumprod tril triu".split())
_OVERWRITES = ("fill_", "zero_", "copy_", "normal_", "uniform_", "random_")
# Each with the place of the argument whose values it stores.
_PUTS = {"fill_": 1, "copy_": 1, "masked_fill_": 2, "index_put_": 2}


def follow(op: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    name = op.overloadpacket.__name__
    if name == "lift_fresh" and not isinstance(args[0], Ghost):
        return _literal(args[0])
    args, kwargs = map_tensors(ghost_of, (args, kwargs))
    if name in VIEWS and op._overloadname != "dtype":
        places = VIEWS[name](args[0].place, *args[1:], **kwargs)
        return [Ghost(p, args[0].dtype) for p in places] if isinstance(places, list) else Ghost(places, args[0].dtype)
    if written := mutated(op, args, kwargs):
        return _in_place(op, name, written, args, kwargs)
    given = by_name(op, args, kwargs)
    if (kind := name.removeprefix("new_").removesuffix("_like")) in _FILLED:
        return _factory(op, kind, given)
    for tensor in tensors_in((args, kwargs)):
        note_read(ghost_of(tensor), f"what {op} reads")
    rule = _RULES.get(name, _reduction if name in _REDUCTIONS else _same_shape if name in _SAME_SHAPE else None)
    if torch.Tag.pointwise in op.tags and name not in _RULES:
        rule = _pointwise
    if rule is None:
        raise unmodelled(f"calls {op}, which the prover does not follow")
    return rule(op, given)


def ghost_of(tensor: torch.Tensor) -> Ghost:
    """A real tensor is a constant of some module."""
    if isinstance(tensor, Ghost):
        if tensor.place.storage.call != PATH.calls:  # Its sizes would seem to follow this call's.
            raise unmodelled("keeps a tensor from one call to the next")
        return tensor
    with unobserved():
        if not tensor.is_contiguous() or tensor.storage_offset():
            raise unmodelled("uses a view of a constant tensor")
    # One storage for them all, and so no claim that two of them are apart. A kernel may have changed any of them.
    ghost = allocate(list(map(lift, tensor.shape)), tensor.dtype)
    frame = Frame.dense(0, ghost.place.dims, id(tensor))
    return Ghost(replace(ghost.place, storage=ghosts.Storage(0, 8 * tensor.itemsize), frame=frame), tensor.dtype)


def _literal(tensor: torch.Tensor) -> Ghost:
    if not tensor.is_contiguous():
        raise unmodelled("makes a tensor from an array with strides of its own")
    whole = tensor.numel() and tensor.dtype in (torch.int32, torch.int64)
    contents = ((lift(int(tensor.min())), lift(int(tensor.max()))),) if whole else None
    return allocate(list(map(lift, tensor.shape)), tensor.dtype, contents)


def _span_of(value: Any) -> tuple[Span, ...] | None:
    if isinstance(value, Ghost):
        return value.place.storage.contents
    return ((term_of(value), term_of(value)),) if type(value) in (int, torch.SymInt) else None


def _union(*values: Any) -> tuple[Span, ...] | None:
    spans = list(map(_span_of, values))
    return tuple(dict.fromkeys(span for each in spans for span in each or ())) if all(spans) else None


def _dtype(op: Any, given: Arguments) -> Any:
    """From running the operator on one element. A tuple, if it has several results."""

    def small(value: Any) -> Any:
        if isinstance(value, Ghost):
            return torch.ones([1] * len(value.place.dims), dtype=value.dtype)
        if isinstance(value, list | tuple):
            return [small(item) for item in value]
        return value.__class__(1) if is_symbolic(value) else value

    arguments = {name: small(value) for name, value in given.items()}
    names = [argument.name for argument in op._schema.arguments if not argument.kwarg_only and argument.name in given]
    try:
        made = op(*[arguments.pop(name) for name in names], **arguments)
    except RuntimeError:
        raise unmodelled(f"calls {op}, whose result's dtype is not known") from None
    return made.dtype if isinstance(made, torch.Tensor) else tuple(tensor.dtype for tensor in made)


def _factory(op: Any, kind: str, given: Arguments) -> Ghost:
    model, value = given.get("self"), given.get("fill_value", _FILLED[kind])
    sizes = list(map(term_of, given["size"])) if "size" in given else given["self"].place.sizes
    dtype = given.get("dtype") or (model.dtype if model is not None else None)
    dtype = dtype or _dtype(op, given | {"size": [1] * len(sizes)} | ({"low": 0} if "low" in given else {}))
    contents = _span_of(value)
    if kind == "randint":
        contents = ((term_of(given.get("low", 0)), term_of(given["high"]) - 1),)
        if PATH.decide(contents[0][0] > contents[0][1]):
            raise RuntimeError("random_ expects 'from' to be less than 'to'")
    made = allocate(sizes, dtype, contents, _format_of(given))
    return left_blank(made) if kind == "empty" else made


def _strided(op: Any, given: Arguments) -> Ghost:
    sizes, strides = (list(map(term_of, given[name])) for name in ("size", "stride"))
    if not PATH.decide(is_row_major(sizes, strides) & every(size > 0 for size in sizes)):
        raise unmodelled("allocates a tensor with strides of its own")
    dtype = given.get("dtype") or torch.get_default_dtype()
    return left_blank(ghosts.laid_out(tuple(zip(sizes, strides, strict=True)), dtype, TRUE))


def _format_of(given: Arguments) -> ghosts.Place | None:
    wanted = given.get("memory_format") or (torch.contiguous_format if "size" in given else torch.preserve_format)
    if wanted not in (torch.preserve_format, torch.contiguous_format):
        raise unmodelled(f"asks for {wanted}")
    return given["self"].place if wanted == torch.preserve_format else None


def _copy(op: Any, given: Arguments) -> Ghost:
    source = given["self"]
    return allocate(source.place.sizes, given.get("dtype") or source.dtype, _span_of(source), _format_of(given))


def _in_place(op: Any, name: str, written: list[torch.Tensor], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Ghost:
    if len(written) > 1 or written[0] is not args[0] or torch.Tag.inplace_view in op.tags or not name.endswith("_"):
        raise unmodelled(f"calls {op}, which may change a tensor's shape")
    ghost = ghost_of(args[0])
    place, storage = ghost.place, ghost.place.storage
    for tensor in tensors_in((args[name in _OVERWRITES :], kwargs)):
        note_read(ghost_of(tensor), f"what {op} reads")
    adds = name == "index_put_" and (any(args[3:]) or kwargs.get("accumulate"))
    put = 0 if name == "zero_" else args[_PUTS[name]] if name in _PUTS and not adds else None
    both = _union(ghost, put)
    storage.contents = both if ghosts.holds(ghost.dtype, both) else None
    if name in _OVERWRITES and place.frame == storage.blank and place.dims == place.frame.dims:
        storage.blank = None
        PATH.steps.append(Filled(place.frame))
    return ghost


def _broadcast(shapes: Sequence[Sequence[Int]]) -> list[Int]:
    sizes: list[Int] = []
    for axis in range(-max(map(len, shapes)), 0):
        size = lift(1)
        for other in (shape[axis] for shape in shapes if len(shape) >= -axis):
            if size.constant == 1 or other.constant == 1:
                size *= other
            elif not PATH.decide(size.equals(other)):
                if not PATH.decide(size.equals(1) | other.equals(1)):
                    raise RuntimeError("the sizes of two tensors do not match")
                size *= other
        sizes.append(size)
    return sizes


def _result(
    sizes: Sequence[Int], dtype: torch.dtype, operands: Sequence[Ghost], contents: tuple[Span, ...] | None = None
) -> Ghost:
    """torch orders a result's dimensions as its operands have them. Only the usual order is followed."""
    in_order = TRUE if len(sizes) < 2 else every(o.place.contiguous | o.place.descending for o in operands)
    if in_order is TRUE or (in_order is not FALSE and PATH.decide(in_order)):
        return allocate(sizes, dtype, contents)
    return ghosts.in_unknown_order(sizes, dtype, contents)


def _pointwise(op: Any, given: Arguments) -> Ghost:
    operands = list(map(ghost_of, tensors_in(given)))
    if not isinstance(dtype := _dtype(op, given), torch.dtype):
        raise unmodelled(f"calls {op}, which has several results")
    return _result(_broadcast([operand.place.sizes for operand in operands]), dtype, operands)


def _same_shape(op: Any, given: Arguments) -> Ghost:
    return _result(given["self"].place.sizes, _dtype(op, given), [given["self"]])


def _rearranged(op: Any, given: Arguments) -> Any:
    name, source = op.overloadpacket.__name__, given["self"]
    sizes = SHAPES[name](source.place.sizes, given)
    contents = _union(source, given.get("value", 0)) if name == "constant_pad_nd" else _span_of(source)
    values = _result(sizes, source.dtype, [source], contents)
    if name not in ("sort", "topk"):
        return values
    count = (source.place.sizes or [lift(1)])[given.get("dim", -1)]
    return values, _result(sizes, torch.int64, [source], ((lift(0), count - 1),))


def _reduction(op: Any, given: Arguments) -> Any:
    sizes, axes = given["self"].place.sizes, given.get("dim")
    axes = [axes] if isinstance(axes, int) else axes or range(len(sizes))
    gone = {axis % max(len(sizes), 1) for axis in axes}
    left = [lift(1) if n in gone else size for n, size in enumerate(sizes) if n not in gone or given.get("keepdim")]
    dtypes = _dtype(op, given)
    results = [_result(left, dtype, [given["self"]]) for dtype in (dtypes if isinstance(dtypes, tuple) else [dtypes])]
    return tuple(results) if isinstance(dtypes, tuple) else results[0]


def _join(op: Any, given: Arguments) -> Ghost:
    parts, axis = given["tensors"], given.get("dim", 0)
    sizes = parts[0].place.sizes
    if any(len(part.place.dims) != len(sizes) for part in parts):
        raise unmodelled("joins tensors of different ranks")
    if op.overloadpacket.__name__ == "stack":
        sizes.insert(axis % (len(sizes) + 1), lift(len(parts)))
    else:
        sizes[axis] = sum((part.place.sizes[axis] for part in parts), lift(0))
    return _result(sizes, _dtype(op, given), parts, _union(*parts))


def _matmul(op: Any, given: Arguments) -> Ghost:
    *_, a, b = map(ghost_of, tensors_in(given))
    return allocate([*a.place.sizes[:-1], b.place.sizes[-1]], given.get("out_dtype", a.dtype))


def _counted(op: Any, given: Arguments) -> Ghost:
    bounds = given.get("start", 0), given.get("end", given.get("n")), given.get("step", 1)
    if not all(type(bound) in (int, torch.SymInt) for bound in bounds) or PATH.decide(term_of(bounds[2]) <= 0):
        raise unmodelled(f"calls {op} with a float or a falling step")
    start, end, step = map(term_of, bounds)
    count = (end - start + step - 1) // step
    return allocate([count], given.get("dtype") or torch.int64, ((start, maximum(end - 1, start)),))


def _item(op: Any, given: Arguments) -> Any:
    dtype, why = given["self"].dtype, "a value that the wrapper reads"
    if dtype == torch.bool:
        return wrap(PATH.fresh(why, 0, 1).equals(1))
    if not dtype.is_floating_point:
        return wrap(PATH.fresh(why, torch.iinfo(dtype).min, torch.iinfo(dtype).max))

    def refuse() -> float:
        raise unmodelled("branches on a float from a tensor")

    return wrap(Real(refuse))


_RULES: dict[str, Callable[[Any, Arguments], Any]] = {
    **dict.fromkeys(("clone", "_to_copy"), _copy),
    **dict.fromkeys(("cat", "stack"), _join),
    **dict.fromkeys(("mm", "bmm", "addmm"), _matmul),
    **dict.fromkeys(("arange", "randperm"), _counted),
    **dict.fromkeys(SHAPES, _rearranged),
    "scalar_tensor": lambda op, given: allocate([], _dtype(op, given), _span_of(given["s"])),
    "empty_strided": _strided,
    "_local_scalar_dense": _item,
}
