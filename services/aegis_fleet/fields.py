"""What the operator's files have in common: text of a set form, and paths."""

import os
import re
from pathlib import Path

from pydantic import AfterValidator

from aegis.documents import Document


def matching(pattern: str, what: str) -> AfterValidator:
    """Its error says `what` the text should be, where pydantic's would show the pattern."""

    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(f"should be {what}")
        return text

    return AfterValidator(check)


def beside(document: Document, name: str) -> Path:
    return document.path.parent / os.path.expanduser(name)  # noqa: PTH111, since pathlib's raises for an unknown user
