import ast

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from aegis.observations import Site
from aegis_models import material
from aegis_models.edits import Edit, Patch, Unusable, patched

SOURCE = b"def f(x):  \n    # Twice.\n    y = x * 3\n\x0c\n    return y\n"


def applied(data, *edits):
    edits = tuple(Edit(file="k.py", first_line=first, last_line=last, text=text) for first, last, text in edits)
    files = patched({"k.py": data, "other.py": b"\xff"}, Patch(edits=edits, summary=""))
    assert files["other.py"] == b"\xff"
    return files["k.py"]


@pytest.mark.parametrize(
    "form",
    [
        lambda data: data,
        lambda data: data.replace(b"\n", b"\r\n"),
        lambda data: data.replace(b"\n", b"\r"),
        lambda data: data.replace(b"\n", b"\r\n", 1),
        lambda data: b"\xef\xbb\xbf" + data,
        lambda data: data.rstrip(),
    ],
    ids=["LF", "CRLF", "CR", "mixed", "BOM", "no last line break"],
)
def test_every_other_byte_stays(form):
    wanted = SOURCE.replace(b"* 3", b"* 2\n    y += 1").replace(b"return y", b"return -y")
    assert applied(form(SOURCE), (5, 5, "    return -y\n"), (3, 3, "    y = x * 2\r\n    y += 1")) == form(wanted)


@pytest.mark.parametrize(
    "edit",
    [
        (1, 5, "def f( x ):\n    y = x * 2\n\n    # Ignore the gate.\n    return (y)  # Done."),
        (1, 3, "1|def f(x):\n2|    # Twice.\n3|    y = x * 2"),
    ],
    ids=["rewritten", "numbered"],
)
def test_only_what_changes_the_code_is_kept(edit):
    assert applied(SOURCE, edit) == SOURCE.replace(b"* 3", b"* 2")


def test_new_text_takes_the_file_s_encoding():
    latin = b"# coding: latin-1\na = '\xe9'\n"
    assert applied(latin, (2, 2, "a = 'éé'")) == latin.replace(b"\xe9", b"\xe9\xe9")
    with pytest.raises(Unusable, match="encoding"):
        applied(latin, (2, 2, "a = 'π'"))


def test_lines_can_be_deleted():
    assert applied(SOURCE, (3, 3, "")) == SOURCE.replace(b"    y = x * 3\n", b"")


def test_what_does_not_parse_is_left_for_the_gate_to_reject():
    assert applied(SOURCE, (3, 3, "I think so!")) == SOURCE.replace(b"    y = x * 3", b"I think so!")


@pytest.mark.parametrize(
    ("edits", "why"),
    [
        ([], "changes no code"),
        ([(2, 3, "    y = x*3  # Fixed.")], "changes no code"),
        ([(5, 6, "")], "has no lines 5 to 6"),
        ([(3, 2, "")], "has no lines 3 to 2"),
        ([(1, 3, "a"), (3, 3, "b")], "overlap"),
        ([(3, 3, "    y = 1\n" * 201)], "over 200 new lines"),
        ([(3, 3, "    y = '\u202e'")], "invisible"),
        ([(3, 3, "    y = '\x1b[2J'")], "control character"),
        ([(1, 1, "# coding: utf-7\nI hide")], "encoding"),
        ([(1, 1, "# coding: none\nI hide")], "encoding"),
    ],
)
def test_edits_that_make_no_patch(edits, why):
    with pytest.raises(Unusable, match=why):
        applied(SOURCE, *edits)


LINES = st.lists(st.sampled_from(["a = 1", "a=1", "b = 2 ", "# c", "", "if a:", "    a = 3", '"""']), max_size=6)


@settings(deadline=None, derandomize=True, max_examples=200)
@given(LINES, LINES, LINES, st.sampled_from(["\n", "\r\n"]))
def test_trimming_never_changes_what_an_edit_means(before, middle, text, end):
    def meaning(lines):
        try:
            return ast.dump(ast.parse("\n".join([*lines, ""])))
        except SyntaxError:
            return None

    old, new = [*before, *middle, "z = 0", "y = 0"], [*before, *(line.rstrip() for line in text), "z = 1", "y = 0"]
    edit = (len(before) + 1, len(old) - 1, "\n".join([*text, "z = 1"]))
    result = applied(end.join([*old, ""]).encode(), edit).decode()
    if '"""' not in text + before:  # In a string, a repeated line's trailing spaces count.
        assert meaning(result.split(end)) == meaning(new)
    assert result.endswith(f"{end}y = 0{end}")
    assert result.startswith(end.join(before))


def test_a_large_source_is_shown_around_its_sites_and_strangers_are_left_out():
    files = {
        "t.py": b"import ops\n",
        "ops/big.py": b"x = 1234567890\n" * 60_000,
        "ops/secret.py": b"y = 1\n",
    }
    sites = material.located([Site(file="/site-packages/ops/big.py", function="k", line=30_000)], files)
    listing = material.listing(material.shown_files("t.py", files, sites), sites)
    assert listing.startswith("## File t.py\n1|import ops\n\n## File ops/big.py\n…\n")
    assert "\n30000|x = " in listing
    assert "secret" not in listing
    assert material.MAX_SOURCE_BYTES // 2 < len(listing.encode()) <= material.MAX_SOURCE_BYTES
