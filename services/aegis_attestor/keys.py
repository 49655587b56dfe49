"""The attestor's keys: the one that signs, and the public halves of all that ever have."""

import os
import tempfile
from contextlib import suppress
from pathlib import Path

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.ec import (
    SECP256R1,
    EllipticCurvePrivateKey,
    EllipticCurvePublicKey,
    generate_private_key,
)
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat, load_pem_private_key

from aegis.attestation import MAX_KEY_BYTES, key_id, load_public_key, public_pem
from aegis.blobs import sync_folder, write_atomically
from aegis.errors import AegisError, BadInput, Corrupted
from aegis.files import read_limited
from aegis.model import sha256
from aegis.settings import Settings

KEY_FILE = "signing-key.pem"
PUBLIC_FOLDER = "public-keys"


class Keyring:
    """Nothing is cached, so a running attestor signs with a new key as soon as there is one."""

    def __init__(self, settings: Settings) -> None:
        self._folder = settings.attestor_folder
        self._supplied, self._supplied_file = settings.signing_key, settings.signing_key_file

    def current(self) -> EllipticCurvePrivateKey:
        """Its public half is kept before it can sign anything, so no rotation leaves a seal without its key."""
        key = self._key()
        pem = public_pem(key.public_key())
        if not (path := self._folder / PUBLIC_FOLDER / f"{sha256(pem)[:16]}.pem").exists():
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            path.parent.mkdir(exist_ok=True)
            write_atomically(path, pem.encode(), 0o644)
        return key

    def rotate(self) -> EllipticCurvePrivateKey:
        """The old private key is destroyed. Verifying needs only its public half."""
        if self._supplied:
            raise BadInput("AEGIS_SIGNING_KEY supplies the key, so rotate it by giving that variable a new one.")
        self.current()
        write_atomically(self._folder / KEY_FILE, _new_pem())
        return self.current()

    def public(self) -> list[EllipticCurvePublicKey]:
        """The current key first. This makes no key and writes nothing."""
        keys = [self._key().public_key()] if self._supplied or (self._folder / KEY_FILE).exists() else []
        for path in sorted((self._folder / PUBLIC_FOLDER).glob("*.pem")):
            try:
                keys.append(load_public_key(read_limited(path, MAX_KEY_BYTES, "a key")))
            except BadInput:
                raise Corrupted(f"The public key {path} is damaged. Restore it from a backup, or remove it.") from None
        return list({key_id(key): key for key in keys}.values())

    def _key(self) -> EllipticCurvePrivateKey:
        if self._supplied is None:
            return signing_key(self._folder)
        try:
            file, given = self._supplied_file, self._supplied.get_secret_value()
            return _parse(read_limited(file, MAX_KEY_BYTES, "a key") if file else given.encode(errors="replace"))
        except BadInput:  # The value is never shown: one that is taken for a path may be a mangled key.
            problem = f"is neither a PEM key nor the path of a readable file of at most {MAX_KEY_BYTES >> 10} KiB"
        except ValueError as error:
            problem = str(error)
        raise BadInput(
            f"AEGIS_SIGNING_KEY {problem}. "
            "`openssl genpkey -algorithm EC -pkeyopt ec_paramgen_curve:P-256` makes a key that will do."
        )


def signing_key(folder: Path) -> EllipticCurvePrivateKey:
    """The key kept in `folder`, created if there is none. Processes that race to create it all get the same one."""
    path = folder / KEY_FILE
    try:
        if not os.path.lexists(path):
            _create(path)
        # Read back even a new key, since a rival's may have got there first.
        return _load(path)
    except OSError as error:
        raise AegisError(
            f"Cannot use the signing key {path}: {error.strerror}. "
            "Check that this user can read it or, if there is none yet, create files and hard links in its folder."
        ) from error


def _new_pem() -> bytes:
    return generate_private_key(SECP256R1()).private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())


def _create(path: Path) -> None:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    # A temporary file has mode 0600 from the start, so the key is never open to other users.
    with tempfile.NamedTemporaryFile(dir=path.parent, prefix=f".{KEY_FILE}.") as draft:
        draft.write(_new_pem())
        draft.flush()
        os.fsync(draft.fileno())
        # A link is as atomic as a rename, but cannot overwrite a key that a rival has already signed with.
        with suppress(FileExistsError):
            path.hardlink_to(draft.name)
    sync_folder(path.parent)
    # The folder may be new as well. Its parent need not be readable, but then it is not one that was just made.
    with suppress(PermissionError):
        sync_folder(path.parent.parent)


def _load(path: Path) -> EllipticCurvePrivateKey:
    if not path.is_file():
        raise _unusable(path, "is not a file, or links to one that is gone")
    try:
        return _parse(path.read_bytes())
    except ValueError as error:
        raise _unusable(path, str(error)) from error


def _parse(pem: bytes) -> EllipticCurvePrivateKey:
    """Raises ValueError, with what is wrong with the key."""
    try:
        key = load_pem_private_key(pem, password=None)
    except TypeError as error:
        raise ValueError("is protected by a password, which Aegis cannot ask for") from error
    except (ValueError, UnsupportedAlgorithm) as error:
        raise ValueError("is damaged, or is not a PEM private key") from error
    if not (isinstance(key, EllipticCurvePrivateKey) and isinstance(key.curve, SECP256R1)):
        raise ValueError("is not an ECDSA P-256 key")
    return key


def _unusable(path: Path, problem: str) -> Corrupted:
    return Corrupted(
        f"The signing key {path} {problem}. It was left as it is. Restore it from a backup, or move it away to have "
        "a new key made. Verifiers then need the new public key, and still need the old one for earlier attestations."
    )
