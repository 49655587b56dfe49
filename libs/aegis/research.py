"""What the oracle found outside the project, kept as quotations that nothing may trust."""

from aegis.model import Model


class Quotation(Model):
    url: str
    title: str
    text: str
    retrieved: str = ""  # the day, as YYYY-MM-DD


class Research(Model):
    quotations: tuple[Quotation, ...] = ()
    problems: tuple[str, ...] = ()  # why a search failed, a sentence each
