"""Signed results: in-toto statements in DSSE envelopes, under ECDSA P-256 keys."""

from aegis.attestation.dsse import (
    MAX_ENVELOPE_BYTES,
    MAX_KEY_BYTES,
    Envelope,
    Signature,
    key_id,
    load_public_key,
    load_public_keys,
    open_envelope,
    public_pem,
    sign,
    signer,
)
from aegis.attestation.statement import (
    PAYLOAD_TYPE,
    STATEMENT_TYPE,
    Statement,
    Subject,
    Verified,
    sign_statement,
    verify,
)

__all__ = [
    "MAX_ENVELOPE_BYTES",
    "MAX_KEY_BYTES",
    "PAYLOAD_TYPE",
    "STATEMENT_TYPE",
    "Envelope",
    "Signature",
    "Statement",
    "Subject",
    "Verified",
    "key_id",
    "load_public_key",
    "load_public_keys",
    "open_envelope",
    "public_pem",
    "sign",
    "sign_statement",
    "signer",
    "verify",
]
