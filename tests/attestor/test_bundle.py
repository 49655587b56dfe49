"""A heal's output folder: what it says, cosign's opinion of it, and repeating it."""

import base64
import io
import json
import os
import shutil
import signal
import subprocess
import tarfile
import threading
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from aegis import attestation, sources
from aegis.attestation.bundle import Bundle, _apply, _unpack, pack, read_signed
from aegis.attestation.predicate import PREDICATE_TYPE
from aegis.errors import CannotCheck, OverLimit, Rejected
from aegis.inspection import Inspection
from aegis.model import sha256
from aegis.settings import load_settings
from aegis_attestor.keys import signing_key
from aegis_cli import rerun, signatures
from aegis_cli.backends import with_backend
from aegis_cli.runs import report_run
from aegis_sandbox.lane import Lane
from local import tool
from servers import aegis, flip, lines, unpack

KERNEL = "ops/double.py"


@pytest.fixture
def folder(healed, home, tmp_path):
    return Path(shutil.copytree(healed.bundle, tmp_path / "copied anywhere"))


@pytest.fixture
def key(folder):
    return folder / "public-key.pem"


@pytest.fixture
def statement(folder, key):
    return attestation.verify((folder / "attestation.json").read_bytes(), *signatures.read_keys([key]), {}).statement


@pytest.fixture
def bundle(folder, statement):
    return Bundle.of(statement, read_signed(folder, statement))


def test_it_binds_the_source_the_contract_the_seeds_and_the_events(healed, bundle, statement):
    events = lines(aegis("log", "show", bundle.heal.run, "--json", env={"AEGIS_HOME": str(healed.folder / "home")}))
    heal, verified = bundle.heal, next(event["body"] for event in events if event["type"] == "PatchVerified")
    assert bundle.original[KERNEL] == healed.files[f"src/{KERNEL}"]
    assert bundle.patched[KERNEL] == bundle.original[KERNEL].replace(b"x * 2)", b"x * 2, mask=mask)")
    assert (heal.contract.axes[0].span, heal.contract.layouts) == ((1, 129, 1), ["contiguous"])
    assert (heal.seeds.attack, heal.seeds.verification, heal.author) == (7, verified["seed"], "rules")
    assert (heal.properties, heal.proofs["in-bounds"].status) == (healed.report["properties"], "proved")
    assert (heal.arch, heal.device, heal.benchmark) == ("sm_90a", "cpu", None)
    assert {"aegis", "python", "torch", "triton"} < heal.environment.keys()
    assert all(words in " ".join(heal.unchecked) for words in ("ran on a GPU", "not measured", "matches-reference"))
    gate = {(event["id"], event["digest"]) for event in events if event["id"].startswith("verifier.")}
    assert gate < {(event.id, event.sha256) for event in heal.events} < {(e["id"], e["digest"]) for e in events}
    assert sum(event.type == "JobFinished" for event in heal.events) == sum(".job-" in name for name, _ in gate)
    assert str(healed.folder) not in statement.model_dump_json()


def test_cosign_verifies_it_and_no_changed_file_payload_or_signature(folder, key, bundle, tmp_path):
    root, patched = tmp_path / "root.json", tmp_path / "double.py"
    root.write_text('{"mediaType": "application/vnd.dev.sigstore.trustedroot+json;version=0.1"}')
    patched.write_bytes(bundle.patched[KERNEL])
    signed = folder / "attestation.sigstore.json"

    def accepts(file, bundle=signed, key=key):
        flags = ["--key", key, "--trusted-root", root, "--insecure-ignore-tlog", "--type", PREDICATE_TYPE]
        done = subprocess.run([tool("cosign"), "verify-blob-attestation", *flags, "--bundle", bundle, file])
        return done.returncode == 0

    for file in (
        patched,
        *(folder / name for name in ("fix.patch", "evidence.json", "sources.tar", "inspection.json")),
    ):
        assert accepts(file)
        (changed := tmp_path / "changed").write_bytes(file.read_bytes()[:-1] + b"!")
        assert not accepts(changed)
    for field, position in (("payload", 200), ("payload", -20), ("sig", 10), ("sig", -1)):
        document = json.loads(signed.read_text())
        holder = document["dsseEnvelope"]["signatures"][0] if field == "sig" else document["dsseEnvelope"]
        data = bytearray(base64.b64decode(holder[field]))
        data[position] ^= 1
        holder[field] = base64.b64encode(data).decode()
        changed.write_text(json.dumps(document))
        assert not accepts(patched, bundle=changed)
    changed.write_text(attestation.public_pem(signing_key(tmp_path / "other").public_key()))
    assert not accepts(patched, key=changed)
    assert signatures.verify(signed, [key], [patched], None, as_json=True) == 0


def test_a_copy_of_the_folder_is_enough_to_repeat_the_evidence(healed, folder, key, bundle, tmp_path):
    elsewhere = shutil.copytree(healed.folder / "site", tmp_path / "another machine")
    env = {"PYTHONPATH": healed.env["PYTHONPATH"].replace(str(healed.folder / "site"), str(elsewhere))}
    (found,) = lines(aegis("verify", folder / "attestation.json", "--key", key, "--rerun", "--json", env=env))
    proofs = sum(proof["status"] == "proved" for proof in healed.report["proofs"].values())
    counts = {"witnesses": 1, "cases": healed.report["cases"]["ran"], "proofs": proofs}
    assert found["rerun"] == {"outcome": "repeated", **counts, "failures": [], "not_repeated": []}


@pytest.mark.parametrize(
    ("name", "marker"),
    [
        ("fix.patch", b"mask"),
        ("evidence.json", b"dims"),
        ("sources.tar", b"store"),
        ("inspection.json", b"ptx"),
        ("attestation.json", b"eyJfdHlw"),
    ],
)
def test_nothing_runs_from_a_folder_with_a_changed_or_missing_file(folder, key, monkeypatch, name, marker):
    monkeypatch.setattr(rerun, "start_server", None)
    options = signatures.RerunOptions(60, no_isolation=False)
    flip([folder / name], marker)
    with pytest.raises(Rejected, match=r"changed after signing|No signature verifies"):
        signatures.verify(folder, [key], [], options, as_json=False)
    if name != "attestation.json":
        (folder / name).unlink()
        with pytest.raises(Rejected, match="is missing"):
            signatures.verify(folder, [key], [], options, as_json=False)


def test_a_signed_patch_must_still_give_the_signed_files(folder, statement, bundle):
    files = read_signed(folder, statement)
    for name, data, words in (
        ("fix.patch", files["fix.patch"].replace(b"2, mask=mask", b"2, mask=None"), "does not give"),
        ("fix.patch", files["fix.patch"].replace(b"-    tl.store", b"-    tl.other"), "does not apply"),
        ("sources.tar", pack(bundle.patched), "does not hold"),
    ):
        with pytest.raises(Rejected, match=words):
            Bundle.of(statement, files | {name: data})


@pytest.fixture
def repeat(healed, bundle, server, monkeypatch):
    """A few cases of a bundle that says something else, on the warm sandbox."""
    monkeypatch.setattr(rerun, "start_server", lambda *_, **__: nullcontext(server))

    def go(heal=(), budget=600, **changes):
        ragged = tuple(outcome for outcome in bundle.evidence if outcome.case.dims["n"] % 64)[:3]
        fields = {
            "heal": bundle.heal.model_copy(update={"proofs": {}, "libraries": (), **dict(heal)}),
            "evidence": ragged,
        }
        return rerun.rerun(replace(bundle, **fields | changes), load_settings(), budget)

    return go


def test_evidence_that_does_not_hold_fails(repeat, bundle):
    unpatched, never_broken = repeat(patched=bundle.original), repeat(original=bundle.patched)
    assert (unpatched.outcome, unpatched.witnesses, unpatched.cases, len(unpatched.failures)) == ("failed", 1, 0, 3)
    assert "oob-write" in unpatched.failures[0]
    assert (never_broken.outcome, never_broken.witnesses, never_broken.cases) == ("failed", 0, 3)
    wider = repeat({"contract": bundle.heal.contract.model_copy(update={"mutates": ("x",)})})
    assert wider.failures == ["the target's DOMAIN or options are not those that were attested"]


def test_what_cannot_be_repeated_is_named_and_is_no_pass(repeat, bundle):
    other = repeat({"environment": bundle.heal.environment | {"triton": "2.0"}})
    assert (other.outcome, other.cases, len(other.not_repeated)) == ("incomplete", 3, 1)
    assert other.not_repeated[0].startswith("the attestation is for triton 2.0, and here it is 3.")

    witnesses = {name: w.model_copy(update={"device": "cuda"}) for name, w in bundle.heal.witnesses.items()}
    gpu = repeat({"witnesses": witnesses}, evidence=(bundle.evidence[0].model_copy(update={"device": "cuda"}),))
    assert (gpu.outcome, gpu.witnesses, gpu.cases) == ("incomplete", 0, 0)
    assert [gap.endswith("an sm_90a GPU") for gap in gpu.not_repeated] == [True, True]

    late, absent = repeat(budget=1e-9), repeat({"libraries": ("not_installed/ops.py",)})
    assert (late.outcome, late.cases, "budget" in late.not_repeated[0]) == ("incomplete", 0, True)
    assert (absent.outcome, "no installed library" in absent.not_repeated[0]) == ("incomplete", True)


def test_ctrl_c_does_not_wait_for_the_rest_of_the_cases(bundle, monkeypatch):
    run, ran = Lane.run, []

    def counted(lane, case):
        ran.append(outcome := run(lane, case))
        if len(ran) >= 5 and first.acquire(blocking=False):
            signal.pthread_kill(threading.main_thread().ident, signal.SIGUSR1)
        return outcome

    first = threading.Lock()
    monkeypatch.setattr(Lane, "run", counted)
    many = replace(bundle, heal=bundle.heal.model_copy(update={"libraries": ()}), evidence=bundle.evidence[:1] * 2000)
    before = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            rerun.rerun(many, load_settings(), 600)
    finally:
        signal.signal(signal.SIGUSR1, before)
    assert len(ran) < len(many.evidence)


def test_an_incomplete_rerun_exits_3_and_is_never_called_verified(folder, key, monkeypatch, capsys):
    monkeypatch.setattr(rerun, "rerun", lambda *_: rerun.Rerun(not_repeated=["no GPU"]))
    for as_json, words in ((True, '{"verified": false'), (False, "INCOMPLETE")):
        assert signatures.verify(folder, [key], [], signatures.RerunOptions(60, False), as_json=as_json) == 3
        assert capsys.readouterr().out.startswith(words)


def written(run):
    with_backend(None, partial(report_run, prefix=run, out=Path(run), wait=False, as_json=True))
    return next(Path(run).glob("*-*"))


def test_the_verifier_s_inspection_is_written_reported_and_signed(healed, statement):
    data = Path(healed.report["inspection"]).read_bytes()
    inspection = Inspection.model_validate_json(data)
    (before,), (after,) = inspection.before.kernels, inspection.after.kernels
    assert [file.name for file in inspection.files] == [KERNEL]
    assert [build.arch for build in after.builds if "st.global" in build.ptx] == ["sm_89", "sm_90a", "sm_100"]
    assert all(old.ptx != new.ptx for old, new in zip(before.builds, after.builds, strict=True))
    assert [each.digest for each in statement.subject if each.name == "inspection.json"] == [{"sha256": sha256(data)}]


@pytest.mark.parametrize("name", ["attestation.json", "public-key.pem", "sources.tar", "inspection.json", "named.py"])
def test_every_file_that_is_read_has_a_limit(folder, key, monkeypatch, name):
    monkeypatch.setattr(rerun, "start_server", None)
    named = Path(shutil.copy(folder / "fix.patch", folder / "named.py"))
    os.truncate(folder / name, 2**40)
    with pytest.raises(OverLimit, match=rf"{name} is over \d+ [KM]iB"):
        signatures.verify(folder, [key], [named], signatures.RerunOptions(60, False), as_json=False)


def test_an_archive_cannot_unpack_to_more_than_it_holds():
    buffer, link, hollow = io.BytesIO(pack({"a.py": b"a"})), tarfile.TarInfo("b.py"), tarfile.TarInfo("c.py")
    link.type, link.linkname = tarfile.LNKTYPE, "a.py"
    hollow.pax_headers = {"GNU.sparse.map": "0,0", "GNU.sparse.realsize": str(2**20)}
    with tarfile.open(fileobj=buffer, mode="a") as archive:
        archive.addfile(link)
        archive.addfile(hollow)
    assert _unpack(buffer.getvalue()) == {"a.py": b"a"}


def test_the_first_format_still_verifies_and_says_that_it_cannot_be_repeated(home):
    stored = unpack(home.parent)
    folder = written(with_backend(None, lambda backend: backend.runs(limit=1))[0].run)
    assert signatures.verify(folder, [stored / "home-key.pem"], [], None, as_json=False) == 0
    with pytest.raises(CannotCheck, match="another version"):
        signatures.verify(folder, [stored / "home-key.pem"], [], signatures.RerunOptions(60, False), as_json=False)


TEXTS = st.lists(
    st.sampled_from([b"a\n", b"b\r\n", b"\n", b"-- a/x\n", b"++ b/x\n", b"\\ c\n", b"@@", b"\r"]), max_size=30
)


@given(st.lists(TEXTS.map(b"".join), min_size=4, max_size=4))
def test_a_patch_gives_the_files_that_it_was_made_from(texts):
    before, after = (dict(zip(("é f.py", "g/h.py"), pair, strict=True)) for pair in (texts[:2], texts[2:]))
    assert before | _apply(sources.diff(before, after), before, {name: name for name in before}) == after


def test_old_attestations_and_seals_hold_after_the_key_is_rotated_or_supplied(finish, home, tmp_path, monkeypatch):
    finish()
    first = attestation.public_pem(signing_key(home / "attestor").public_key())
    Path("rotated.pem").write_text(aegis("key", "--rotate").stdout)
    finish()
    signing_key(tmp_path / "vault")
    monkeypatch.setenv("AEGIS_SIGNING_KEY", str(tmp_path / "vault" / "signing-key.pem"))
    finish()
    Path("all.pem").write_text(aegis("key", "--all").stdout)
    assert first in Path("all.pem").read_text()

    folders = [written(f"run-{number}") for number in range(3)]
    assert len({sha256((folder / "public-key.pem").read_bytes()) for folder in folders}) == 3
    assert [signatures.verify(folder, [Path("all.pem")], [], None, as_json=True) for folder in folders] == [0, 0, 0]
    with pytest.raises(Rejected, match="No signature verifies"):
        signatures.verify(folders[0], [Path("rotated.pem")], [], None, as_json=True)
    for flags in ([], ["--key", "all.pem"]):
        (found,) = lines(aegis("log", "audit", "--json", *flags))
        assert (found["intact"], found["seals_verified"], found["seals_unchecked"]) == (True, 3, 0)
