"""Which models Aegis may ask. Source is sent to them, so only Aegis's own variables can switch them on."""

from dataclasses import dataclass, replace
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, SecretStr, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from aegis.errors import BadInput
from aegis.outside import checked_key, checked_url

MAX_MODELS = 4
MAX_NAME = 200


@dataclass(frozen=True)
class Price:
    """In dollars for a million tokens."""

    prompt: float
    reply: float

    def of(self, prompt_tokens: int, reply_tokens: int) -> float:
        return (prompt_tokens * self.prompt + reply_tokens * self.reply) / 1e6


@dataclass(frozen=True)
class Seat:
    name: str
    urls: tuple[str, ...]  # the first that lists the model is used, or else the last
    price: Price | None = None


NEBIUS_URL = "https://api.tokenfactory.nebius.com/v1"
# Nano's price is not known here. Ultra's is above it, so the budget errs on the safe side.
_ULTRA_PRICE = Price(1.0, 3.0)
NEBIUS = (
    Seat("nvidia/NVIDIA-Nemotron-3-Nano-30B-A3B", (NEBIUS_URL,), _ULTRA_PRICE),
    Seat(
        "nvidia/Nemotron-3-Ultra-550b-a55b",
        ("https://api.tokenfactory.us-central1.nebius.com/v1", NEBIUS_URL),
        _ULTRA_PRICE,
    ),
)


class ModelSettings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="AEGIS_", env_ignore_empty=True, protected_namespaces=())

    model_preset: Literal["nebius"] | None = None
    model_url: Annotated[str, AfterValidator(checked_url)] | None = None
    model_key: Annotated[SecretStr, AfterValidator(checked_key)] | None = None
    model_names: str | None = None  # with commas between, cheapest first
    model_prices: str | None = None  # PROMPT/REPLY for each
    # For one run, all services together.
    model_tokens: int = Field(default=400_000, ge=0)
    model_dollars: float = Field(default=1.0, ge=0, allow_inf_nan=False)
    # For one question.
    model_reply_tokens: int = Field(default=16_384, ge=16)
    model_seconds: float = Field(default=300.0, gt=0, allow_inf_nan=False)

    def seats(self) -> tuple[Seat, ...]:
        """Cheapest first, and none unless a preset or an address is given."""
        if not (self.model_preset or self.model_url):
            if self.model_names:
                raise BadInput("AEGIS_MODEL_NAMES needs AEGIS_MODEL_URL or AEGIS_MODEL_PRESET, to say where they are.")
            return ()
        if self.model_preset and not self.model_key:
            raise BadInput("AEGIS_MODEL_PRESET is nebius, which needs NEBIUS_API_KEY or AEGIS_MODEL_KEY.")
        known = {seat.name.casefold(): seat for seat in NEBIUS if self.model_preset}
        seats = [known.get(name.casefold()) or Seat(name, (NEBIUS_URL,)) for name in self._names()]
        if self.model_url:
            seats = [replace(seat, urls=(self.model_url,)) for seat in seats]
        if self.model_prices:
            seats = [replace(seat, price=price) for seat, price in zip(seats, self._prices(len(seats)), strict=True)]
        if "model_dollars" in self.model_fields_set and not all(seat.price for seat in seats):
            raise BadInput("AEGIS_MODEL_DOLLARS cannot be kept to without AEGIS_MODEL_PRICES.")
        return tuple(seats)

    def _names(self) -> list[str]:
        if self.model_preset and not self.model_names:
            return [seat.name for seat in NEBIUS]
        names = [name.strip() for name in (self.model_names or "").split(",")]
        well_formed = all(0 < len(name) <= MAX_NAME and name.isprintable() for name in names)
        if not well_formed or len(names) > MAX_MODELS or len({name.casefold() for name in names}) < len(names):
            raise BadInput(f"AEGIS_MODEL_NAMES must name 1 to {MAX_MODELS} different models, with commas between.")
        return names

    def _prices(self, count: int) -> list[Price]:
        try:
            prices = [Price(*map(float, pair.split("/"))) for pair in (self.model_prices or "").split(",")]
        except (TypeError, ValueError):
            prices = []
        if len(prices) != count or not all(0 <= rate < 1e6 for each in prices for rate in (each.prompt, each.reply)):
            raise BadInput(
                "AEGIS_MODEL_PRICES must give each model's dollars for a million tokens in and out, such as "
                f"{','.join(['0.5/1.5'] * count)}."
            )
        return prices


class _Nebius(BaseSettings):
    model_config = SettingsConfigDict(env_ignore_empty=True)

    nebius_api_key: Annotated[SecretStr, AfterValidator(checked_key)] | None = None


def load_model_settings() -> ModelSettings:
    try:
        settings = ModelSettings()
        if settings.model_preset and not settings.model_key:
            return settings.model_copy(update={"model_key": _Nebius().nebius_api_key})
    except ValidationError as error:
        problem = error.errors()[0]  # Its input is not shown, since that may be a key.
        name = ("AEGIS_" * (error.title == ModelSettings.__name__) + str(problem["loc"][0])).upper()
        raise BadInput(f"{name} cannot be used: {problem['msg'].removeprefix('Value error, ')}.") from None
    return settings
