import subprocess
import sys

import pytest

from aegis.errors import BadInput
from aegis_models import Provider
from aegis_models.settings import Price

URL = {"AEGIS_MODEL_URL": "http://127.0.0.1:1/v1", "AEGIS_MODEL_NAMES": "small, big"}


@pytest.fixture
def provider(monkeypatch):
    def configured(env):
        for name, value in env.items():
            monkeypatch.setenv(name, value)
        return Provider.configured()

    return configured


def test_keys_alone_switch_nothing_on(provider):
    strays = dict.fromkeys(("OPENAI_API_KEY", "NEBIUS_API_KEY", "AEGIS_MODEL_KEY"), "k")
    assert provider(strays | {"OPENAI_BASE_URL": URL["AEGIS_MODEL_URL"], "AEGIS_MODEL_URL": ""}) is None


def test_the_nebius_preset(provider):
    preset = provider({"AEGIS_MODEL_PRESET": "nebius", "NEBIUS_API_KEY": "k\n"})
    main, regional = "https://api.tokenfactory.nebius.com/v1", "https://api.tokenfactory.us-central1.nebius.com/v1"
    assert [(seat.name, seat.urls, seat.price) for seat in preset.seats.values()] == [
        ("nvidia/NVIDIA-Nemotron-3-Nano-30B-A3B", (main,), Price(1, 3)),
        ("nvidia/Nemotron-3-Ultra-550b-a55b", (regional, main), Price(1, 3)),
    ]
    assert preset.settings.model_key.get_secret_value() == "k"


def test_any_other_endpoint(provider):
    other = provider(URL | {"AEGIS_MODEL_PRICES": "0/0.5, 1/3", "NEBIUS_API_KEY": "k"})
    assert [(seat.name, seat.price) for seat in other.seats.values()] == [
        ("small", Price(0, 0.5)),
        ("big", Price(1, 3)),
    ]
    assert other.settings.model_key is None


@pytest.mark.parametrize(
    ("env", "message"),
    [
        ({"AEGIS_MODEL_PRESET": "nebius"}, "needs NEBIUS_API_KEY"),
        ({"AEGIS_MODEL_PRESET": "nebius", "NEBIUS_API_KEY": "a secret"}, "^NEBIUS_API_KEY cannot be used"),
        ({"AEGIS_MODEL_PRESET": "other"}, "AEGIS_MODEL_PRESET cannot be used: .*'nebius'"),
        ({"AEGIS_MODEL_NAMES": "small"}, "needs AEGIS_MODEL_URL"),
        (URL | {"AEGIS_MODEL_NAMES": ""}, "1 to 4 different models"),
        (URL | {"AEGIS_MODEL_NAMES": "a,A"}, "1 to 4 different models"),
        (URL | {"AEGIS_MODEL_NAMES": "a,b,c,d,e"}, "1 to 4 different models"),
        (URL | {"AEGIS_MODEL_URL": "localhost:8080"}, "must start with http"),
        (URL | {"AEGIS_MODEL_URL": "http://127.0.0.1:port"}, "AEGIS_MODEL_URL cannot be used"),
        (URL | {"AEGIS_MODEL_URL": "http://me:secret@127.0.0.1/v1"}, "no user, password"),
        (URL | {"AEGIS_MODEL_KEY": "sécret\nsecret"}, "AEGIS_MODEL_KEY cannot be used"),
        (URL | {"AEGIS_MODEL_PRICES": "1/3"}, "such as 0.5/1.5,0.5/1.5"),
        (URL | {"AEGIS_MODEL_PRICES": "1/nan,1/3"}, "AEGIS_MODEL_PRICES must"),
        (URL | {"AEGIS_MODEL_DOLLARS": "2"}, "without AEGIS_MODEL_PRICES"),
        (URL | {"AEGIS_MODEL_TOKENS": "-1"}, "AEGIS_MODEL_TOKENS cannot be used"),
    ],
)
def test_a_bad_setting_is_named_and_no_secret_is_shown(provider, env, message):
    with pytest.raises(BadInput, match=message) as error:
        provider(env)
    assert "secret" not in str(error.value)


def test_no_client_is_imported_until_something_is_asked():
    code = "import sys, aegis_cli.embedded, aegis_blue.service; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert {"aegis_models", "openai", "tavily", "httpx"} & set(loaded) == {"aegis_models"}
