import subprocess

import pytest
from pydantic import ValidationError

from aegis import sources
from aegis.errors import BadInput
from aegis.gathering import gather
from aegis.model import sha256


def test_local_imports_travel_with_a_target_and_nothing_else_does(tmp_path):
    files = {
        "t.py": "import os\nfrom ops.norm import kernel\n",
        "ops/__init__.py": "",
        "ops/norm.py": "def kernel():\n    import helper\n",
        "ops/unused.py": "not python (",
        "helper.py": "import t\n",
    }
    for name, text in (files | {"secret.py": "", "ops/.env": ""}).items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    assert gather(tmp_path / "t.py") == {name: text.encode() for name, text in files.items()}


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"x = 1\ndef f(:\n", r"t\.py:2: syntax error"),
        (b"x = '\xff'\n", "syntax error"),
        (b"x = 1\x00", "null bytes"),
        ("x = 1".encode("utf-16"), "UTF-16"),
        (b"#" * (2**20 + 1), "over 1 MiB"),
        (b"x = " + b"-" * 100_000 + b"1", "nested too deeply|too complex"),
    ],
    ids=["syntax", "encoding", "nul", "utf-16", "size", "depth"],
)
def test_an_unreadable_target_says_why(tmp_path, data, message):
    (tmp_path / "t.py").write_bytes(data)
    with pytest.raises(BadInput, match=message):
        gather(tmp_path / "t.py")


@pytest.mark.parametrize("head", [b"", b"\n\n", b"# coding: ascii\n", b"# coding: nothing\n", b"# coding: hex\n"])
def test_a_file_with_stray_bytes_can_be_shown_and_not_patched(head):
    data = head + b"# caf\xe9\r\nx = 1\n"
    assert sources.lines_of(data)[-2:] == ["# caf\N{REPLACEMENT CHARACTER}", "x = 1"]
    with pytest.raises(BadInput, match=r"t\.py is not valid in its encoding"):
        sources.exact_text("t.py", data)


@pytest.mark.parametrize("name", ["../t.py", "/etc/t.py"])
def test_a_source_names_no_file_outside_its_folder(name):
    with pytest.raises(ValidationError):
        sources.Source(target=name, files={name: "0" * 64})


@pytest.mark.parametrize(
    "before", [b"a\nb\n", b"a\r\nb\r\n", b"a\nb", b"\xef\xbb\xbf# \xc3\xa9\nb\n", b"# \xe9\x0c\nb\n"]
)
def test_git_applies_a_patch_byte_for_byte(tmp_path, before):
    after, name = before.replace(b"b", b"c"), "my kernel.py"
    (tmp_path / name).write_bytes(before)
    subprocess.run(["git", "apply"], input=sources.diff({name: before}, {name: after}), cwd=tmp_path, check=True)
    assert (tmp_path / name).read_bytes() == after


def library_patch(tmp_path, *changed):
    """A target in one folder and a library in another, with these of their files patched."""
    before = {"t.py": b"a\n", "lib/ops.py": b"b\n"}
    after = before | {name: before[name] + b"c\n" for name in changed}
    paths = {"t.py": tmp_path / "tests/t.py", "lib/ops.py": tmp_path / "src/lib/ops.py"}
    for name, path in paths.items():
        path.parent.mkdir(parents=True)
        path.write_bytes(before[name])
    requested = sources.Source(target="t.py", files={"t.py": sha256(before["t.py"])})
    installed = {"lib/ops.py": sources.Installed(root=str(tmp_path / "src"), original=sha256(before["lib/ops.py"]))}
    patched = sources.Source(target="t.py", files={n: sha256(data) for n, data in after.items()}, installed=installed)
    assert patched.unpatched(requested).files == {name: sha256(data) for name, data in before.items()}
    placement = sources.Placement.of(patched, requested, str(paths["t.py"]))
    return placement.folder, sources.diff(before, after, placement), {paths[name]: after[name] for name in after}


@pytest.mark.parametrize("tool", [["git", "apply"], ["patch", "-p1"]], ids=["git", "patch"])
@pytest.mark.parametrize(
    ("changed", "where"), [(["t.py"], "tests"), (["lib/ops.py"], "src"), (["t.py", "lib/ops.py"], "")]
)
def test_a_patch_applies_in_the_folder_that_holds_what_it_changes(tmp_path, tool, changed, where):
    folder, patch, expected = library_patch(tmp_path, *changed)
    subprocess.run(["git", "init", "-q"], cwd=tmp_path, check=True)
    subprocess.run(tool, input=patch, cwd=folder, check=True)
    assert folder == str(tmp_path / where)
    assert {path: path.read_bytes() for path in expected} == expected


def test_a_source_with_no_library_file_is_stored_as_it_always_was():
    source = sources.Source(target="t.py", files={"t.py": "0" * 64})
    assert source.model_dump_json() == f'{{"target":"t.py","files":{{"t.py":"{"0" * 64}"}}}}'
