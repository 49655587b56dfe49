import pytest

from aegis.documents import MAX_YAML_BYTES, Section, read_document, read_documents
from aegis.errors import BadInput


class Host(Section):
    address: str
    port: int = 22


class File(Section):
    hosts: dict[str, Host]
    spares: tuple[Host | str, ...] = ()


def parse(tmp_path, data):
    (path := tmp_path / "my file.yaml").write_bytes(data if isinstance(data, bytes) else data.encode())
    return read_document(path, "an inventory").parse(File)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_reads_as_editors_save_it(tmp_path, encoding):
    assert (
        parse(tmp_path, "hosts:\r\n  é: {address: 2020-01-01}\r\n".encode(encoding)).hosts["é"].address == "2020-01-01"
    )


@pytest.mark.parametrize(
    ("name", "text"), [("a.json", '{\n\t"a": "\\ud83d\\ude00"\n}'), ("a.yaml", "a:\t😀\t# a comment\n")]
)
def test_tabs_between_values_and_jsons_escapes_read_as_kubectl_reads_them(tmp_path, name, text):
    (tmp_path / name).write_bytes(text.encode())
    assert read_document(tmp_path / name, "a manifest").data == {"a": "😀"}


BOMB = "a: &a [x, x]\n" + "".join(f"{b}: &{b} [{f'*{a},' * 9}]\n" for a, b in zip("abcdefg", "bcdefgh", strict=True))
REFUSED = {
    "hosts:\n  a:\n    adress: x\n": ":3: hosts.a.adress: unknown key. Did you mean 'address'?",
    "hosts: {}\nspares:\n- x\n- {address: x, prot: 1}\n": ":4: spares[1].prot: unknown key. Did you mean 'port'?",
    "hosts:\n  a:\n    port: 1\n": ":2: hosts.a.address: this key is required.",
    "hosts:\n  a:\n    address: x\n    port: hunter2\n": ":4: hosts.a.port: should be a valid integer",
    "hosts:\n  a:\n    address:\n": ":3: hosts.a.address: has no value.",
    "hosts:\n": ":1: hosts: has no value.",
    "hosts: {}\nhosts: {}\n": ":2: hosts: already given on line 1.",
    "hosts:\n\ta: 1\n": "Indent with spaces",
    "hosts:\N{NO-BREAK SPACE}{}\nspares: []\n": "Replace the no-break spaces",
    "hosts: {}\n---\nhosts: {}\n": ":3: an inventory is one YAML document",
    "# nothing\n": "is empty",
    "- a\n": ":1: should be keys with values.",
    "a: !!python/name:os.system\n": ":1: not valid YAML",
    "a: !!int x\n": "does not fit its YAML type",
    "a:\n b: \0": ":2: not valid YAML",
    b"a: 1\nb: \xe9\n": ":2: this is not UTF-8",
    "a: &a [*a]\n": "nested more than 100 deep",
    "[" * 600: "nested more than 100 deep",
    BOMB: "has over 1000000 values",
    "#" * (MAX_YAML_BYTES + 1): "is over 1 MiB",
}


@pytest.mark.parametrize(("text", "message"), REFUSED.items(), ids=range(len(REFUSED)))
def test_an_error_names_the_place_and_the_cause(tmp_path, text, message):
    with pytest.raises(BadInput, match=r"my file\.yaml") as raised:
        parse(tmp_path, text)
    assert message in str(raised.value)
    assert "hunter2" not in str(raised.value)


def test_each_document_knows_its_lines(tmp_path):
    (path := tmp_path / "a.yaml").write_text("---\n---\na: 1\n---\nb:\n  - c: 2\n")
    assert [document.place("b", 0, "c") for document in read_documents(path, "x")] == [f"{path}:3", f"{path}:6"]
