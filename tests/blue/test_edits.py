import ast

import pytest

from aegis_blue.rules import masks
from aegis_rewriting import edits, split
from aegis_rewriting.drafts import Draft
from aegis_rewriting.edits import Repair, Splice
from aegis_rewriting.reading.modules import Module
from blue.scenes import TARGET, Stage, edited, source, tensor

PLAIN = source("""
    @triton.jit
    def kernel(é_ptr, out_ptr, n, BLOCK: tl.constexpr):
        start = tl.program_id(0) * BLOCK
        offs = start + tl.arange(0, BLOCK)
        # Größe
        é = tl.load(é_ptr + offs)  # début
        tl.store(
            out_ptr + offs,
            é,
        )

    kernel[grid](x, out, n, BLOCK=64)
""")
MASKED = edited(
    PLAIN,
    ("    # Größe", "    mask = offs < n\n    # Größe"),
    ("é_ptr + offs)", "é_ptr + offs, mask=mask)"),
    ("        é,\n", "        é,\n        mask=mask,\n"),
)
SPLIT = source("""
    @triton.jit
    def kernel(é_ptr, out_ptr, n, BLOCK: tl.constexpr):
        start = tl.program_id(0) * BLOCK
        offs = start + tl.arange(0, BLOCK)
        # A mask would narrow these accesses, so only the last block takes one.
        if start + BLOCK <= n:
            # Größe
            é = tl.load(é_ptr + offs)  # début
            tl.store(
                out_ptr + offs,
                é,
            )
        else:
            mask = offs < n
            # Größe
            é = tl.load(é_ptr + offs, mask=mask)  # début
            tl.store(
                out_ptr + offs,
                é,
                mask=mask,
            )

    kernel[grid](x, out, n, BLOCK=64)
""")
FORMS = {
    "utf-8": lambda text: text.encode(),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "tabs": lambda text: text.replace("    ", "\t").encode(),
    "latin-1": lambda text: f"# coding: latin-1\n{text}".encode("latin-1"),
    "no final newline": lambda text: text.rstrip().encode(),
}


def scene_of(stage, n=100):
    symptoms = [stage.symptom("oob-read", "tl.load("), stage.symptom("oob-write", "tl.store(")]
    return stage.scene(symptoms, stage.launch([2], é_ptr=tensor(n), out_ptr=tensor(n), n=n, BLOCK=64))


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_a_patch_keeps_the_form_of_the_file(form):
    stage = Stage(form(PLAIN))
    assert stage.drafts(masks.propose(scene_of(stage)))[0].files[TARGET] == form(MASKED)


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_the_split_runs_whole_blocks_unmasked(form):
    stage = Stage(form(MASKED))
    assert stage.drafts([tuple(split.propose(scene_of(stage)))])[0].files[TARGET] == form(SPLIT)


def test_no_split_where_the_compiler_knows_that_the_bound_is_aligned():
    assert not list(split.propose(scene_of(Stage(MASKED), n=112)))


def test_no_split_around_a_reduction():
    assert not list(split.propose(scene_of(Stage(edited(MASKED, ("        é,", "        é - tl.max(é),"))))))


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("f(a)", "f(a, k=1)"),
        ("f(a,\n  b)", "f(a,\n  b, k=1)"),
        ("f((a), (b + c))", "f((a), (b + c), k=1)"),
        ("f(\n    a, b,\n)", "f(\n    a, b, k=1,\n)"),
        ("f(\n    a,\n    b\n)", "f(\n    a,\n    b,\n    k=1\n)"),
        ("f(\n    a,\n    b,  # why\n)", "f(\n    a,\n    b,  # why\n    k=1,\n)"),
    ],
)
def test_a_new_argument_follows_the_layout_of_the_call(before, after):
    module = Module(TARGET, before.encode())
    call = next(node for node in ast.walk(module.tree) if isinstance(node, ast.Call))
    draft = Draft({TARGET: before.encode()}).plus((Repair("", (edits.add_keywords(module, call, k="1"),)),))
    assert draft.files[TARGET].decode() == after


def change(start, end, text, *more):
    return Repair(text, (Splice(TARGET, start, end, text), *more))


def test_an_early_repair_can_be_taken_out_after_later_ones_moved_it():
    draft = Draft({TARGET: b"a b c"}).plus((change(4, 5, "see"),)).plus((change(0, 1, "first"),))
    assert draft.files[TARGET] == b"first b see"
    assert (draft.minus(0).files[TARGET], draft.minus(0).sentences) == (b"first b c", ("first",))


def test_a_repair_that_was_written_over_cannot_be_taken_out():
    assert Draft({TARGET: b"a"}).plus((change(0, 1, "one"),)).plus((change(1, 2, "w"),)).minus(0) is None


def test_an_edit_that_two_repairs_share_goes_with_the_last_of_them():
    shared = Splice(TARGET, 0, 0, "m ")
    draft = Draft({TARGET: b"a b"}).plus((change(0, 1, "A", shared), change(2, 3, "B", shared)))
    assert [d.files[TARGET] for d in (draft, draft.minus(0), draft.minus(0).minus(0))] == [b"m A B", b"m a B", b"a b"]
