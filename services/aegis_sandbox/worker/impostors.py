"""What some useless kernels would return. A target that cannot tell them from its reference proves nothing."""

from collections.abc import Callable, Iterator
from typing import Any

import torch

Results = dict[str, torch.Tensor]
TAIL_ELEMENTS = 16
WILD_SCALE = 30.0


def impostors(run: Callable[[dict[str, Any]], Results], inputs: Callable[[], dict[str, Any]]) -> dict[str, Results]:
    """By what each does. One that is right whatever the inputs hold, as a copy is for a copy kernel, is left out."""
    right, wild_inputs = run(inputs()), _changed(inputs(), _wild)
    wild = _attempt(run, {name: _copy(value) for name, value in wild_inputs.items()})
    always_right = (
        {name for name, results in _lazy(wild, wild_inputs) if _same(results, wild, ulps=2)} if wild else set()
    )
    found = {name: results for name, results in _lazy(right, inputs()) if name not in always_right}
    short = {
        "leaves the end of its results zero": {name: _without_tail(tensor) for name, tensor in right.items()},
        "takes the last column of its inputs for zero": _attempt(run, _changed(inputs(), _without_last_column)),
    }
    return found | {name: results for name, results in short.items() if results and not _same(results, right)}


def _lazy(right: Results, given: dict[str, Any]) -> Iterator[tuple[str, Results]]:
    yield "returns zeros", {name: torch.zeros_like(tensor) for name, tensor in right.items()}
    if untouched := {f"`{name}`": value for name, value in given.items() if f"`{name}`" in right}:
        yield "leaves its arguments as they are", right | untouched
    for argument, value in given.items():
        outputs = [name for name in right if "`" not in name and right[name].shape == getattr(value, "shape", None)]
        if outputs:
            yield f"returns `{argument}` as it is", right | {name: value.to(right[name].dtype) for name in outputs}


def _attempt(run: Callable[[dict[str, Any]], Results], given: dict[str, Any]) -> Results:
    try:
        return run(given)
    except Exception:  # The reference need not accept inputs that the target never claimed.
        return {}


def _changed(given: dict[str, Any], change: Callable[[torch.Tensor], torch.Tensor]) -> dict[str, Any]:
    floats = {name: v for name, v in given.items() if isinstance(v, torch.Tensor) and v.is_floating_point()}
    return given | {name: change(tensor.float()).to(tensor.dtype) for name, tensor in floats.items()}


def _wild(tensor: torch.Tensor) -> torch.Tensor:
    signs = 1 - 2 * (torch.arange(1, tensor.numel() + 1).reshape(tensor.shape) % 2)
    return (torch.rand(tensor.shape, generator=torch.Generator().manual_seed(0)) + 0.5) * signs * WILD_SCALE


def _without_last_column(tensor: torch.Tensor) -> torch.Tensor:
    tensor = tensor.clone()
    if tensor.ndim and tensor.numel():
        tensor[..., -1] = 0
    return tensor


def _without_tail(tensor: torch.Tensor) -> torch.Tensor:
    flat = _wide(tensor).flatten().clone()
    flat[flat.nonzero()[-TAIL_ELEMENTS:]] = 0
    return flat.reshape(tensor.shape).to(tensor.dtype)


def _same(ours: Results, theirs: Results, ulps: int = 0) -> bool:
    def close(our: torch.Tensor, their: torch.Tensor) -> bool:
        rtol = ulps * torch.finfo(their.dtype).eps if their.is_floating_point() else 0
        return our.shape == their.shape and bool(torch.isclose(_wide(our), _wide(their), rtol, 0, True).all())

    return all(close(ours[name], tensor) for name, tensor in theirs.items())


def _wide(tensor: torch.Tensor) -> torch.Tensor:
    """Few operators take float8, or the wider unsigned integers."""
    return tensor.detach().to(torch.float64 if tensor.is_floating_point() else torch.int64)


def _copy(value: Any) -> Any:
    return value.clone() if isinstance(value, torch.Tensor) else value
