"""`aegis log`. As in `main`, each command imports what it needs when it runs."""

from pathlib import Path
from typing import Annotated

import typer

from aegis_cli.flags import Json, Keys, RunId, Server

app = typer.Typer(help="Read, check and move the event log.", no_args_is_help=True)


@app.command("list")
def list_(json: Json = False, server: Server = None) -> None:
    """List the runs, oldest first."""
    from aegis_cli import backends, history

    backends.with_backend(server, lambda backend: history.list_runs(backend, as_json=json))


@app.command()
def show(run: RunId, json: Json = False, server: Server = None) -> None:
    """Print a run's events."""
    from aegis_cli import backends, history

    backends.with_backend(server, lambda backend: history.show_run(backend, run, as_json=json))


@app.command()
def audit(
    keys: Keys = None,
    seals: Annotated[Path | None, typer.Option(metavar="DIR", help="The attestor's copies of its seals.")] = None,
    json: Json = False,
    server: Server = None,
) -> None:
    """Name the first changed, missing or forged event. Exits 1 if there is one."""
    from aegis.settings import load_settings
    from aegis_cli import scrutiny, signatures

    settings = load_settings()
    trust = scrutiny.with_copies(signatures.trusted_keys(settings, keys or []), settings, server, seals)
    raise typer.Exit(scrutiny.audit_log(server, trust, as_json=json))


@app.command()
def replay(run: RunId, json: Json = False, server: Server = None) -> None:
    """Run a run's handlers again on its recorded answers. Exits 1 if a decision differs."""
    from aegis_cli import backends, scrutiny

    raise typer.Exit(backends.with_backend(server, lambda backend: scrutiny.replay_run(backend, run, as_json=json)))


@app.command()
def export(
    runs: Annotated[list[str] | None, typer.Argument(metavar="RUN", help="Default: the whole log.")] = None,
    json: Annotated[bool, typer.Option("--json", hidden=True)] = True,
    server: Server = None,
) -> None:
    """Print events and their blobs as JSON Lines."""
    from aegis_cli import backends, history

    backends.with_backend(server, lambda backend: history.export_log(backend, runs or []))


@app.command("import")
def import_(
    file: Annotated[Path, typer.Argument(help="From `aegis log export`, or - for standard input.")],
    keys: Keys = None,
    json: Json = False,
) -> None:
    """Audit an export, and then add it to this log."""
    import asyncio

    from aegis.settings import load_settings
    from aegis_cli import history, signatures

    settings = load_settings()
    asyncio.run(history.import_log(settings, file, signatures.trusted_keys(settings, keys or []), as_json=json))


@app.command()
def rebuild(json: Json = False) -> None:
    """Make the read models anew from the log."""
    import asyncio

    from aegis.settings import load_settings
    from aegis_cli import history

    asyncio.run(history.rebuild_views(load_settings(), as_json=json))
