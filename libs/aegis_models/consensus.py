"""Cross-checking: models answer apart, and where they differ the strongest writes one answer from them all.

Agreement is no evidence. It only decides which answer is worth running.
"""

from collections import Counter
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Generic

from aegis_models.council import Council
from aegis_models.questions import Question, S

MAX_SHOWN = 16 * 2**10
_SYNTHESIS = (
    "## Answers that disagree\n"
    "These were written apart from each other, and any of them may be wrong. Check each against the material above. "
    "Then give one final answer: the best of them, a combination, or a better one."
)


@dataclass(frozen=True)
class Resolution(Generic[S]):
    answer: S
    author: str


async def consult(
    council: Council, step: str, model: str | None, question: Question[S], meaning: Callable[[S], Hashable | None]
) -> Resolution[S] | None:
    """One model's answer or, if none is named, what they all come to."""
    if model is None:
        return await cross_check(council, step, question, meaning)
    answer = await council.ask(step, model, question)
    return Resolution(answer, model) if answer else None


async def cross_check(
    council: Council, step: str, question: Question[S], meaning: Callable[[S], Hashable | None]
) -> Resolution[S] | None:
    """`meaning` is equal for answers that come to the same thing, and None for one that cannot be used."""
    answers = await council.poll(step, council.models, question)
    meanings = {model: meaning(answer) for model, answer in answers.items()}
    votes = Counter(each for each in meanings.values() if each is not None)
    if not answers:
        return None
    # The most votes win, and among equals the strongest model.
    favourite = max(reversed(answers), key=lambda model: votes[meanings[model]])
    if len(answers) > 1 and votes[meanings[favourite]] < len(answers) and council.present:
        # Without their authors' names, so that the synthesizer cannot just prefer its own.
        shown = (
            f"Answer {number}{', which cannot be used as it is' * (meanings[model] is None)}:\n"
            f"{answer.model_dump_json():.{MAX_SHOWN}}"
            for number, (model, answer) in enumerate(answers.items(), 1)
        )
        synthesizer = council.present[-1]
        final = await council.ask(f"{step} synthesis", synthesizer, question.plus("\n\n".join([_SYNTHESIS, *shown])))
        if final is not None and meaning(final) is not None:
            return Resolution(final, synthesizer)
    return Resolution(answers[favourite], favourite)
