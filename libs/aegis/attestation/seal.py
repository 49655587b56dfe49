"""A seal: the attestor's signature over the digests of a run's events."""

import base64
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Self

from cryptography.hazmat.primitives.asymmetric.ec import EllipticCurvePrivateKey, EllipticCurvePublicKey

from aegis.attestation.dsse import Envelope, key_id, open_envelope, sign
from aegis.errors import BadInput, Rejected
from aegis.events import Verdict
from aegis.model import Model, sha256

SEAL_TYPE = "application/vnd.aegis.seal+json"
# An event takes about 150 bytes of a seal, which must itself fit in one.
MAX_LISTED = 2000


class Prefix(Model):
    """A run's first events, under one digest."""

    count: int
    sha256: str

    @classmethod
    def of(cls, events: Sequence[tuple[str, str]]) -> Self:
        return cls(count=len(events), sha256=sha256("".join(f"{event_id} {digest}\n" for event_id, digest in events)))


class Seal(Model):
    run: str
    verdict: Verdict
    events: dict[str, str]  # from id to digest, in the log's order
    prefix: Prefix | None = None  # of a long run: all that came before those

    @classmethod
    def of(cls, run: str, verdict: Verdict, digests: Mapping[str, str]) -> Self:
        events = list(digests.items())
        prefix = Prefix.of(events[:-MAX_LISTED]) if len(events) > MAX_LISTED else None
        return cls(run=run, verdict=verdict, events=dict(events[-MAX_LISTED:]), prefix=prefix)

    def signed(self, key: EllipticCurvePrivateKey) -> str:
        return sign(self.model_dump_json(exclude_none=True).encode(), SEAL_TYPE, key).to_json().decode()

    @classmethod
    def claimed(cls, signed: str) -> Self:
        """What a seal says, whoever signed it."""
        try:
            return cls.model_validate_json(base64.b64decode(Envelope.from_json(signed.encode()).payload))
        except (BadInput, ValueError):
            raise Rejected("its seal cannot be read") from None


def signed_by(signed: str, keys: Sequence[EllipticCurvePublicKey]) -> bool:
    for key in keys:
        try:
            open_envelope(Envelope.from_json(signed.encode()), SEAL_TYPE, key)
        except (BadInput, Rejected):
            continue
        return True
    return False


def names_key(signed: str, keys: Sequence[EllipticCurvePublicKey]) -> bool:
    """Whether a readable seal claims to be by one of the keys."""
    claimed = {signature.keyid for signature in Envelope.from_json(signed.encode()).signatures}
    return any(key_id(key) in claimed for key in keys)


def copy_path(folder: Path, run: str) -> Path:
    return folder / f"{run}.json"
