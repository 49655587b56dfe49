"""In-toto statements (v1), and the checklist that an attestation must pass."""

from collections.abc import Mapping
from posixpath import basename

from cryptography.hazmat.primitives.asymmetric.ec import EllipticCurvePrivateKey, EllipticCurvePublicKey
from pydantic import Field, JsonValue

from aegis.attestation.dsse import Document, Envelope, json_object, open_envelope, quoted, sign
from aegis.errors import Rejected
from aegis.model import Model

PAYLOAD_TYPE = "application/vnd.in-toto+json"
STATEMENT_TYPE = "https://in-toto.io/Statement/v1"
MAX_LISTED = 3


class Subject(Model):
    # The specification makes the name optional: only the digest identifies a subject.
    name: str = ""
    digest: dict[str, str]


class Statement(Document):
    statement_type: str = Field(default=STATEMENT_TYPE, alias="_type")
    subject: tuple[Subject, ...] = Field(min_length=1)
    predicate_type: str = Field(alias="predicateType")
    predicate: dict[str, JsonValue] = Field(default_factory=dict)


class Verified(Model):
    statement: Statement
    # From each file's name to the name of the subject that has its digest.
    matches: dict[str, str]


def sign_statement(statement: Statement, key: EllipticCurvePrivateKey) -> Envelope:
    return sign(statement.to_json(), PAYLOAD_TYPE, key)


def verify(attestation: bytes, key: EllipticCurvePublicKey, files: Mapping[str, str]) -> Verified:
    """Check that `key` vouches for `files`, a map from display name to SHA-256.

    1. The input is a DSSE envelope, within the limits on size and nesting.
    2. One of its signatures is by `key`, over the payload and the payload type, and that type is in-toto's.
    3. The bytes that were verified are an in-toto Statement v1.
    4. Every file has the digest of some subject. Subjects that no file matches are allowed.

    Step 1 fails with BadInput and the others with Rejected. The predicate and its type are the caller's to interpret.
    """
    # 1. The input is a DSSE envelope.
    envelope = Envelope.from_json(attestation)

    # 2. The key signed this payload, as in-toto.
    payload = open_envelope(envelope, PAYLOAD_TYPE, key)

    # 3. Those same bytes are a statement.
    statement = _read_statement(payload)

    # 4. Every file is a subject.
    matches = {name: _subject_of(name, digest, statement).name for name, digest in files.items()}

    return Verified(statement=statement, matches=matches)


def _read_statement(payload: bytes) -> Statement:
    try:
        fields = json_object(payload)
        # Before the other fields, whose shape depends on the version.
        if (found := fields.get("_type")) != STATEMENT_TYPE:
            raise Rejected(f"Wrong statement type: found {quoted(found)}, expected {STATEMENT_TYPE!r}.")
        return Statement.from_fields(fields)
    except ValueError as error:
        raise Rejected(
            f"The signed payload is malformed ({error}): found {quoted(payload)}, expected an in-toto statement."
        ) from error


def _subject_of(name: str, digest: str, statement: Statement) -> Subject:
    hashed = [subject for subject in statement.subject if subject.digest.get("sha256")]
    same = [subject for subject in hashed if subject.digest["sha256"].lower() == digest.lower()]
    if not same:
        listed = [subject for subject in hashed if basename(subject.name) == basename(name)] or hashed
        expected = " or ".join(f"{quoted(s.digest['sha256'])} ({quoted(s.name)})" for s in listed[:MAX_LISTED])
        expected += f" or one of {len(listed) - MAX_LISTED} more" * (len(listed) > MAX_LISTED)
        raise Rejected(
            f"{name} is not a file that was signed: found SHA-256 {digest!r}, "
            f"expected {expected or 'a subject with a SHA-256, and the statement has none'}. "
            "It was changed after signing (converting line endings is enough), or belongs to another attestation."
        )
    # Subjects with equal content are all correct answers, and the namesake is the least surprising one.
    return next((subject for subject in same if subject.name == name), same[0])
