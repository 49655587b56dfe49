"""What `start_server` keeps out of the jail."""

import pytest

from aegis_sandbox import start


@pytest.mark.parametrize(
    ("given", "is_hidden"), [("key.pem", True), ("MHcCAQEEIA-a-mangled-key" * 20, False), ("-----BEGIN X", False)]
)
def test_a_supplied_key_s_file_is_hidden_and_a_key_is_never_taken_for_one(tmp_path, monkeypatch, given, is_hidden):
    (key := tmp_path / "key.pem").touch()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("AEGIS_SIGNING_KEY", given)
    monkeypatch.setattr(start, "ForkServer", lambda _, hidden, **__: [path.resolve() for path in hidden])
    hidden = start.start_server(tmp_path / "home", want_gpu=False, allow_unisolated=False)
    assert hidden == [tmp_path / "home", *[key] * is_hidden]
