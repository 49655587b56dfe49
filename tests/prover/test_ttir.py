"""The reader of TTIR, against the compiler's own view of generated kernels."""

import importlib.util
from collections import Counter
from contextlib import suppress

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from aegis_prover import ttir
from aegis_sandbox.adapter import compiler

HEAD = """\
import triton
import triton.language as tl

@triton.jit
def kernel(x_ptr, n):
    {name} = tl.program_id(0) * 16 + tl.arange(0, 16)
    total = tl.zeros((16,), tl.float32)
"""
LEAVES = (
    "total += tl.load(x_ptr + {name}, {name} < n, 0.0)",
    "total *= tl.sum(total) + tl.cumsum(total, 0)",
    "{name} = tl.multiple_of({name} // 2 % n, 4)",
    "tl.store(x_ptr + {name}.to(tl.int64), total)",
    "tl.atomic_add(x_ptr + {name}, total)",
    "tl.device_print({words!r}, total)",
)
NESTS = ("if n > {n}:", "for _{n} in range({n}, n, 3):")
# What could be taken for the IR's own syntax, if it were not inside a string.
WORDS = st.lists(st.sampled_from([" loc(", '"', "\\", "%0", " = ", "{", "}", "->", " : i64", "^bb0", "#loc1"])).map(
    "".join
)
NAMES = st.sampled_from(["offsets", "loc", "i32", "tensor", "größe", "列"])
FILES = st.sampled_from(["plain.py", "my kernels.py", "noyau é.py", 'a "b" loc(c).py', "x:1:2.py"])


def indented(lines):
    return [f"    {line}" for line in lines]


def nested(inner):
    nest = st.builds(
        lambda head, n, body: [head.replace("{n}", str(n)), *indented(body)],
        st.sampled_from(NESTS),
        st.integers(1, 9),
        inner,
    )
    return st.lists(nest | inner, min_size=1, max_size=3).map(lambda parts: [line for part in parts for line in part])


BODIES = st.recursive(st.sampled_from(LEAVES).map(lambda leaf: [leaf]), nested, max_leaves=6)


def compiled(path, body, name="offsets", words=""):
    lines = [HEAD, *indented([*body, "tl.store(x_ptr + {name}, total)"])]
    path.write_text("\n".join(lines).format(name=name, words=words), encoding="utf-8")
    spec = importlib.util.spec_from_file_location("generated", path)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    options = compiler.backend_for(90).parse_options({})
    kernel = compiler.Specialisation(module.kernel, {"x_ptr": "*fp32", "n": "i32"}, {}, {}, options)
    return compiler.lower(kernel, 90, "ttir")[0]


@settings(max_examples=60, deadline=None)
@given(BODIES, NAMES, WORDS, FILES)
@example([LEAVES[-1]], "größe", '" loc(%0', "noyau é.py")
def test_every_operation_is_read_with_its_operands_results_and_line(tmp_path_factory, body, name, words, file):
    path = tmp_path_factory.mktemp("ttir") / file
    module, theirs = compiled(path, body, name, words), Counter()
    module.walk(lambda op: theirs.update([(op.get_name(), op.get_num_operands(), op.get_num_results())]))
    ops = list(ttir.walk(ttir.parse(module.str()).blocks))
    ours = Counter((op.name, len(op.operands), len(op.results)) for op in ops)
    # The text leaves out a yield of nothing.
    assert ours == {
        op: n for op, n in theirs.items() if op[0] not in ("builtin.module", "tt.func") and op != ("scf.yield", 0, 0)
    }
    lines = path.read_text(encoding="utf-8").splitlines()
    for op in (op for op in ops if op.name in ("tt.load", "tt.store")):
        named, _, number = op.where.rpartition(":")
        assert named == file and f"tl.{op.name[3:]}(" in lines[int(number) - 1]


@pytest.fixture(scope="module")
def lines(tmp_path_factory):
    body = [NESTS[1].format(n=1), *indented([NESTS[0].format(n=2), *indented(LEAVES)])]
    return compiled(tmp_path_factory.mktemp("ttir") / "whole.py", body).str().splitlines()


@settings(max_examples=300, deadline=None)
@given(st.data())
def test_damaged_text_is_refused_or_leaves_no_operand_undefined(lines, data):
    damaged, places = list(lines), st.integers(0, len(lines) - 1)
    for place, other, cut in data.draw(st.lists(st.tuples(places, places, st.integers(0, 80)), min_size=1, max_size=3)):
        damaged[place] = lines[place][:cut] + lines[other][cut:]
    with suppress(ttir.Unmodelled):
        for op in ttir.walk(ttir.parse("\n".join(damaged)).blocks):
            assert all(operand.op or operand.block for operand in op.operands)


def test_locations_that_name_each_other_end_the_search(lines):
    circular = [f"{line.partition(' ')[0]} = loc(#loc1)" if line.startswith("#loc") else line for line in lines]
    assert {op.where for op in ttir.walk(ttir.parse("\n".join(circular)).blocks)} == {"an unknown line"}
