"""`aegis ui`: the cockpit, over this home's log or the one on NATS."""

import asyncio
import os
import secrets
import signal
import threading
import webbrowser
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from html import escape
from pathlib import Path

from aegis.addresses import Address
from aegis.blobs import write_atomically
from aegis.errors import BadInput
from aegis.locks import exclusive
from aegis.settings import Settings, load_settings
from aegis.store import Store
from aegis_attestor.keys import Keyring
from aegis_cli.home_desk import HomeDesk
from aegis_cli.reviewing import open_curator
from aegis_gateway.access import TOKEN, token_of
from aegis_gateway.desk import Desk
from aegis_gateway.web.server import Site

TOKEN_BYTES = 24


def serve_cockpit(listen: str, *, browser: bool, no_isolation: bool) -> None:
    address, settings = Address.parse(listen, "--listen"), load_settings()
    if no_isolation and settings.nats_url:
        raise BadInput("A served sandbox decides its own isolation. Give --no-isolation to `aegis serve sandbox`.")
    settings = settings.model_copy(update={"no_isolation": settings.no_isolation or no_isolation})
    asyncio.run(_serve(address, settings, browser))


async def _serve(address: Address, settings: Settings, browser: bool) -> None:
    stop, folder = asyncio.Event(), settings.home / "cockpit"
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    async with open_curator(settings) as curator:
        folder.mkdir(mode=0o700, exist_ok=True)
        site = Site.of(address, token_of(settings) or _kept_token(folder / "token"), settings)
        async with (
            _desk(curator.library.store, settings) as desk,
            site.serving(desk, curator, Keyring(settings).public) as link,
        ):
            print(f"The cockpit is at\n\n  {link}\n\nWhoever has that link can run code. Ctrl-C stops it.", flush=True)
            if browser:
                _open(link, folder / "open.html")
            await stop.wait()


@asynccontextmanager
async def _desk(store: Store, settings: Settings) -> AsyncIterator[Desk]:
    if settings.nats_url:
        yield Desk(store, settings)
        return
    Keyring(settings).current()  # Without a usable key, no run could end.
    async with HomeDesk(store, settings).working() as desk:
        yield desk


def _kept_token(path: Path) -> str:
    """The same one each time, so that an open page outlives a restart."""
    with exclusive(path.with_suffix(".lock")):
        if not path.exists():
            write_atomically(path, secrets.token_hex(TOKEN_BYTES).encode())
    if not TOKEN.fullmatch(token := path.read_text(errors="replace").strip()):
        raise BadInput(f"{path} holds no usable token. Remove it, and a new one is made.")
    return token


def _open(link: str, page: Path) -> None:
    """By way of a private file, since every user can read a browser's command line."""
    if any(os.environ.get(name) for name in ("DISPLAY", "WAYLAND_DISPLAY")):  # A text browser would take the terminal.
        write_atomically(page, f'<meta http-equiv="refresh" content="0; url={escape(link)}">'.encode())
        threading.Thread(target=webbrowser.open, args=[page.as_uri()], daemon=True).start()
