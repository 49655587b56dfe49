"""What the oracle found outside the project, kept as quotations that nothing may trust."""

from aegis.model import Model


class Quotation(Model):
    url: str
    title: str
    text: str


class Research(Model):
    quotations: tuple[Quotation, ...] = ()
