"""Language models behind any OpenAI-compatible endpoint.

A handler convenes a `Council`, and asks it `Question`s. Only a question that is really sent loads the `openai` client.
"""

from aegis_models.consensus import consult, cross_check
from aegis_models.council import Council
from aegis_models.provider import Provider
from aegis_models.questions import Question, Shape

__all__ = ["Council", "Provider", "Question", "Shape", "consult", "cross_check"]
