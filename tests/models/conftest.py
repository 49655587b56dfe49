import pytest

from aegis_models import Provider, endpoint
from models.scripted import KEY, Scripted


@pytest.fixture
def api():
    with Scripted() as server:
        yield server


@pytest.fixture
def configure(api, monkeypatch):
    """Names the scripted server's models in the environment, as a user would, and returns their provider."""
    monkeypatch.setattr(endpoint, "FIRST_PAUSE_SECONDS", 0.001)

    def provider(names="small", **settings):
        for name, value in ({"url": f"{api.url}/v1", "key": KEY, "names": names} | settings).items():
            monkeypatch.setenv(f"AEGIS_MODEL_{name.upper()}", str(value))
        return Provider.configured()

    return provider
