import errno
import os
import stat
import subprocess
import sys
from pathlib import Path

import pytest
from cryptography.hazmat.primitives.asymmetric import ec, ed25519
from cryptography.hazmat.primitives.asymmetric.types import PrivateKeyTypes
from cryptography.hazmat.primitives.serialization import BestAvailableEncryption, Encoding, NoEncryption, PrivateFormat

from aegis.attestation import key_id
from aegis.errors import AegisError, BadInput, Corrupted
from aegis.settings import Settings
from aegis_attestor.keys import Keyring, signing_key

KEY = ec.generate_private_key(ec.SECP256R1())

# Each racer stops at its first fsync: it has seen that there is no key, and has yet to publish its own.
RACER = """
import os, sys
from pathlib import Path
from aegis.attestation import key_id
from aegis_attestor.keys import signing_key

def pause(descriptor, fsync=os.fsync):
    os.fsync = fsync
    print("ready", flush=True)
    sys.stdin.read()

os.fsync = pause
print(key_id(signing_key(Path(sys.argv[1])).public_key()))
"""


def pem(key: PrivateKeyTypes, password: bytes = b"") -> bytes:
    encryption = BestAvailableEncryption(password) if password else NoEncryption()
    return key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, encryption)


def test_creates_a_private_key_once(tmp_path: Path) -> None:
    folder = tmp_path / "state" / "keys"
    key = signing_key(folder)
    assert key.curve.name == "secp256r1"
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700
    assert {path.name: stat.S_IMODE(path.stat().st_mode) for path in folder.iterdir()} == {"signing-key.pem": 0o600}
    assert pem(signing_key(folder)) == pem(key)


def test_loads_a_key_mounted_through_a_link(tmp_path: Path) -> None:
    (tmp_path / "secret").write_bytes(pem(KEY))
    (tmp_path / "signing-key.pem").symlink_to("secret")
    assert pem(signing_key(tmp_path)) == pem(KEY)


def test_racing_processes_end_with_the_same_key(tmp_path: Path) -> None:
    folder = tmp_path / "keys"
    command = [sys.executable, "-c", RACER, str(folder)]
    racers = [subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) for _ in range(3)]
    paused = [racer.stdout.readline() for racer in racers]
    ids = {racer.communicate(timeout=60)[0].strip() for racer in racers}
    assert paused == ["ready\n"] * 3
    assert ids == {key_id(signing_key(folder).public_key())}
    assert [path.name for path in folder.iterdir()] == ["signing-key.pem"]


def test_a_failed_write_leaves_nothing_behind(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    def disk_full(descriptor: int) -> None:
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", disk_full)
    with pytest.raises(AegisError, match="No space left"):
        signing_key(tmp_path)
    assert list(tmp_path.iterdir()) == []


UNUSABLE = {
    "empty": (b"", "damaged"),
    "truncated": (pem(KEY)[:100], "damaged"),
    "encrypted": (pem(KEY, b"password"), "password"),
    "other curve": (pem(ec.generate_private_key(ec.SECP384R1())), "P-256"),
    "other algorithm": (pem(ed25519.Ed25519PrivateKey.generate()), "P-256"),
}


@pytest.mark.parametrize(("content", "problem"), UNUSABLE.values(), ids=list(UNUSABLE))
def test_rejects_an_unusable_key_and_keeps_it(tmp_path: Path, content: bytes, problem: str) -> None:
    path = tmp_path / "signing-key.pem"
    path.write_bytes(content)
    with pytest.raises(Corrupted, match=rf"signing-key\.pem .*{problem}.*Restore it"):
        signing_key(tmp_path)
    assert path.read_bytes() == content


def test_rejects_a_link_to_a_missing_key_and_keeps_it(tmp_path: Path) -> None:
    (tmp_path / "signing-key.pem").symlink_to("unmounted")
    with pytest.raises(Corrupted, match="gone"):
        signing_key(tmp_path)
    assert (tmp_path / "signing-key.pem").readlink() == Path("unmounted")


def test_rejects_a_folder_that_is_a_file(tmp_path: Path) -> None:
    (tmp_path / "keys").touch()
    with pytest.raises(AegisError, match="Cannot use the signing key"):
        signing_key(tmp_path / "keys")


def test_a_rotation_replaces_the_private_key_and_keeps_every_public_one(tmp_path: Path) -> None:
    running, command = Keyring(Settings(home=tmp_path)), Keyring(Settings(home=tmp_path))
    assert (running.public(), list(tmp_path.iterdir())) == ([], [])
    keys = [signing_key(tmp_path / "attestor"), command.rotate(), command.rotate()]
    assert pem(running.current()) == pem(keys[2])
    assert running.public()[0] == keys[2].public_key()
    assert sorted(map(key_id, running.public())) == sorted({key_id(key.public_key()) for key in keys})
    (private,) = (path for path in tmp_path.rglob("*") if path.is_file() and b"PRIVATE" in path.read_bytes())
    assert stat.S_IMODE(private.stat().st_mode) == 0o600


def test_a_key_is_supplied_as_a_file_or_as_itself_and_is_never_copied(tmp_path: Path) -> None:
    (tmp_path / "key").write_bytes(pem(KEY))
    for given in (str(tmp_path / "key"), pem(KEY).decode()):
        keyring = Keyring(Settings(home=tmp_path / "home", signing_key=given))
        assert pem(keyring.current()) == pem(KEY)
        with pytest.raises(BadInput, match="AEGIS_SIGNING_KEY supplies"):
            keyring.rotate()
    assert not any(b"PRIVATE" in path.read_bytes() for path in (tmp_path / "home").rglob("*.pem"))
    assert Keyring(Settings(home=tmp_path / "home")).public() == [KEY.public_key()]


SUPPLIED = UNUSABLE | {"empty": (b" " * 5000, "neither"), "headless": (pem(KEY)[28:], "neither")}


@pytest.mark.parametrize(("given", "problem"), SUPPLIED.values(), ids=list(SUPPLIED))
def test_rejects_an_unusable_supplied_key_without_showing_it(tmp_path: Path, given: bytes, problem: str) -> None:
    with pytest.raises(BadInput, match=f"AEGIS_SIGNING_KEY .*{problem}") as caught:
        Keyring(Settings(home=tmp_path, signing_key=given.decode())).current()
    assert given.decode()[30:60] not in str(caught.value)
