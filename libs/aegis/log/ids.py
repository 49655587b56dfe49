"""Event ids, of the form `author.topic.key`.

An id is unique in its run whatever the event's type. Since it names the author and the topic, a broker can enforce
uniqueness, permissions and routing on one subject.
"""

import re
import secrets

from aegis.events import RESULT
from aegis.model import sha256

REQUEST_ID = "gateway.request.run"
FLEET_REQUEST_ID = "fleet.request.run"
CURATION_ID = "gateway.curation.run"
FIRST_IDS = (REQUEST_ID, FLEET_REQUEST_ID, CURATION_ID)
CANCEL_ID = "gateway.cancel.run"
DEADLINE_ID = "attestor.result.deadline"
END_ID = "attestor.end.run"

_TOKEN = "[0-9a-z_-]{1,64}"
RUN = re.compile(_TOKEN)
ID = re.compile(rf"{_TOKEN}\.{_TOKEN}\.{_TOKEN}")
RUN_ID_BYTES = 6


def new_run_id() -> str:
    return secrets.token_hex(RUN_ID_BYTES)


def step_id(service: str, topic: str, cause: str, step: str) -> str:
    """A step that runs twice derives the same id, and so appends once."""
    return f"{service}.{topic}.{sha256(f'{cause}/{step}')[:20]}"


def result_id(service: str, cause: str) -> str:
    """The id of whatever a service's handler returns, or of its failure."""
    return step_id(service, RESULT, cause, "")
