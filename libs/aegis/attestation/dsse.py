"""DSSE envelopes, signed with ECDSA P-256 over SHA-256. Signatures are DER, which is what cosign reads."""

import base64
import codecs
import hashlib
import json
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Self

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.ec import (
    ECDSA,
    SECP256R1,
    EllipticCurvePrivateKey,
    EllipticCurvePublicKey,
)
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat, load_pem_public_key
from pydantic import ConfigDict, Field, ValidationError
from pydantic_core import from_json

from aegis.errors import BadInput, Rejected
from aegis.model import Model

SIGSTORE_TYPE = "application/vnd.dev.sigstore.bundle.v0.3+json"
# An envelope is parsed before it is trusted, so its size is bounded, far above what a real one needs.
MAX_ENVELOPE_BYTES = 16 << 20
MAX_KEY_BYTES = 64 << 10
# Each signature costs a hash of the whole payload.
MAX_SIGNATURES = 16
# Enough to show a digest or a type URI whole.
_MAX_QUOTED_CHARS = 100


class Document(Model):
    """A value whose JSON field names are fixed by a specification, and differ from its Python names."""

    model_config = ConfigDict(populate_by_name=True, serialize_by_alias=True)

    def to_json(self) -> bytes:
        return self.model_dump_json(by_alias=True).encode()

    @classmethod
    def from_fields(cls, fields: dict[str, Any]) -> Self:
        """Raises ValueError, with one line that names the field at fault."""
        for field in cls.model_fields.values():
            # Validation alone would settle for the Python name or the default, which no other verifier does.
            if field.alias and field.alias not in fields:
                raise ValueError(f"{field.alias}: Field required")
        try:
            return cls.model_validate(fields)
        except ValidationError as error:
            first = error.errors()[0]
            # A location can include a key taken from the input.
            location = quoted(".".join(map(str, first["loc"])))
            raise ValueError(f"{location}: {first['msg']}") from error


class Signature(Model):
    keyid: str | None = None
    sig: str


class Envelope(Document):
    """Payload and signatures stay in base64, so that `open_envelope` is the one way to the bytes."""

    payload: str
    payload_type: str = Field(alias="payloadType")
    signatures: tuple[Signature, ...] = Field(max_length=MAX_SIGNATURES)

    @classmethod
    def from_json(cls, data: bytes) -> Self:
        advice = "Give the attestation file as it was written when it was signed."
        if len(data) > MAX_ENVELOPE_BYTES:
            raise BadInput(f"The attestation is over the limit of {MAX_ENVELOPE_BYTES >> 20} MiB. {advice}")
        try:
            fields = json_object(data.removeprefix(codecs.BOM_UTF8))
            inner = fields.get("dsseEnvelope")
            return cls.from_fields(inner if isinstance(inner, dict) else fields)
        except ValueError as error:
            raise BadInput(f"The attestation is not a DSSE envelope ({error}). {advice}") from error

    def to_sigstore(self) -> bytes:
        """As a Sigstore bundle, which is what cosign 3 reads by default. `from_json` reads that too."""
        material: dict[str, object] = {"publicKey": {}}  # A hint is optional, and nothing would notice its change.
        bundle = {"mediaType": SIGSTORE_TYPE, "verificationMaterial": material, "dsseEnvelope": self.model_dump()}
        return json.dumps(bundle, separators=(",", ":")).encode()


def sign(payload: bytes, payload_type: str, key: EllipticCurvePrivateKey) -> Envelope:
    public_key = _require_p256(key.public_key())
    der = key.sign(pae(payload_type, payload), ECDSA(SHA256()))
    signature = Signature(keyid=key_id(public_key), sig=base64.b64encode(der).decode())
    return Envelope(payload=base64.b64encode(payload).decode(), payload_type=payload_type, signatures=(signature,))


def open_envelope(envelope: Envelope, payload_type: str, key: EllipticCurvePublicKey) -> bytes:
    """The payload, provided that `key` signed it as `payload_type`."""
    _require_p256(key)
    if not envelope.signatures:
        raise Rejected(f"The envelope is unsigned: found no signatures, expected one by key {key_id(key)}.")
    try:
        payload = _decode(envelope.payload)
    except ValueError as error:
        raise Rejected(f"The payload is damaged: found {quoted(envelope.payload)}, expected base64.") from error

    # A key id is not signed, so it never decides which signatures are tried.
    message = pae(envelope.payload_type, payload)
    if not any(_holds(signature, message, key) for signature in envelope.signatures):
        raise Rejected(_why_no_signature_holds(envelope, key))

    if envelope.payload_type != payload_type:
        raise Rejected(f"Wrong payload type: found {quoted(envelope.payload_type)}, expected {payload_type!r}.")
    return payload


def signer(envelope: Envelope, keys: Sequence[EllipticCurvePublicKey]) -> EllipticCurvePublicKey:
    """The key that opens the envelope. Failing that, the one whose failure to open it says the most."""
    for key in keys:
        with suppress(Rejected):
            open_envelope(envelope, envelope.payload_type, key)
            return key
    named = {signature.keyid for signature in envelope.signatures}
    return next((key for key in keys if key_id(key) in named), keys[0])


def pae(payload_type: str, payload: bytes) -> bytes:
    """The pre-authentication encoding: the bytes that are signed, which bind a payload to its type."""
    kind = payload_type.encode()
    return b"DSSEv1 %d %b %d %b" % (len(kind), kind, len(payload), payload)


def key_id(public_key: EllipticCurvePublicKey) -> str:
    """The OpenSSH fingerprint, `SHA256:...`. Cosign skips a signature that names its key in any other way."""
    blob = base64.b64decode(public_key.public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH).split()[1])
    return "SHA256:" + base64.b64encode(hashlib.sha256(blob).digest()).decode().rstrip("=")


def public_pem(public_key: EllipticCurvePublicKey) -> str:
    return public_key.public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo).decode()


def load_public_key(pem: bytes) -> EllipticCurvePublicKey:
    if b"PRIVATE KEY-----" in pem:
        raise BadInput(
            "This is a private key, and verifying needs only the public one. "
            "Keep it secret, and give the output of `openssl pkey -in KEY -pubout` instead."
        )
    try:
        key = load_pem_public_key(pem.removeprefix(codecs.BOM_UTF8))
    except (ValueError, UnsupportedAlgorithm) as error:
        raise BadInput(
            "This is not a readable public key. "
            "Give the signer's ECDSA P-256 key, a PEM file that starts with -----BEGIN PUBLIC KEY-----."
        ) from error
    return _require_p256(key)


def load_public_keys(pem: bytes) -> list[EllipticCurvePublicKey]:
    """Every key of a file that holds one or more."""
    blocks = re.findall(rb"-----BEGIN .*?-----END [A-Z ]*-----", pem, re.DOTALL)
    return [load_public_key(block) for block in blocks or [pem]]


def json_object(data: bytes) -> dict[str, Any]:
    """Raises ValueError. Unlike `json.loads`, this parser bounds nesting and refuses lone surrogates."""
    value = from_json(data, allow_inf_nan=False)
    if not isinstance(value, dict):
        raise ValueError("the JSON is not an object")
    return value


def quoted(untrusted: object) -> str:
    """Escaped and cut short, so that a forged envelope cannot write its own verdict on the terminal."""
    text = ascii(untrusted)
    return text if len(text) <= _MAX_QUOTED_CHARS else f"{text[:_MAX_QUOTED_CHARS]}..."


def _require_p256(key: object) -> EllipticCurvePublicKey:
    if isinstance(key, EllipticCurvePublicKey) and isinstance(key.curve, SECP256R1):
        return key
    found = key.curve.name if isinstance(key, EllipticCurvePublicKey) else type(key).__name__.removesuffix("PublicKey")
    raise BadInput(f"Wrong kind of key: found {found}, expected ECDSA P-256 (secp256r1). Give the signer's P-256 key.")


def _decode(text: str) -> bytes:
    """Either alphabet, as DSSE demands. URL-safe encoders often drop the padding as well."""
    return base64.b64decode(text.replace("-", "+").replace("_", "/") + "=" * (-len(text) % 4), validate=True)


def _holds(signature: Signature, message: bytes, key: EllipticCurvePublicKey) -> bool:
    try:
        key.verify(_decode(signature.sig), message, ECDSA(SHA256()))
    except (ValueError, InvalidSignature):
        return False
    return True


def _why_no_signature_holds(envelope: Envelope, key: EllipticCurvePublicKey) -> str:
    expected = key_id(key)
    hints = [signature.keyid for signature in envelope.signatures]
    found = ", ".join(quoted(hint) if hint else "(none)" for hint in hints)
    cause = (
        "The envelope names this key, so it was altered after signing, or forged. Get a fresh copy from the signer."
        if expected in hints
        else "Check that this is the signer's public key. If it is, the envelope was altered or forged."
    )
    return f"No signature verifies: found key id {found}, expected a valid signature by {expected!r}. {cause}"
