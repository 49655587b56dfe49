"""`aegis lessons`. As in `main`, each command imports what it needs when it runs."""

from pathlib import Path
from typing import Annotated

import typer

from aegis.errors import BadInput
from aegis_cli.flags import Json, RunId, Server

app = typer.Typer(help="Search, review and share what earlier runs taught.", no_args_is_help=True)

LessonId = Annotated[str, typer.Argument(metavar="LESSON", help="A lesson's id, or the start of it.")]
Layer = Annotated[str | None, typer.Option(metavar="L0..L10", help="From compute kernel to knowledge base.")]
Substrate = Annotated[str | None, typer.Option(metavar="NAME", help="Such as sm_90, efa or ib.")]
Framework = Annotated[str | None, typer.Option(metavar="NAME", help="Such as triton or nccl.")]
Subject = Annotated[str | None, typer.Option(metavar="NAME", help="Such as oob-read or rail-routing.")]
Status = Annotated[str | None, typer.Option(metavar="NAME", help="candidate, verified, canonical, review or rejected.")]
Hosts = Annotated[list[str] | None, typer.Option("--host", metavar="NAME", help="A host to scrub. Can be repeated.")]
Inventory = Annotated[Path | None, typer.Option("--inventory", "-i", metavar="FILE", help="Scrub its hosts' names.")]


@app.command()
def mine(
    rebuild: Annotated[bool, typer.Option("--rebuild", help="Start again from the log's first event.")] = False,
    json: Json = False,
) -> None:
    """Mine the runs that have ended since the last time, and count the lessons."""
    from aegis_cli import curating

    curating.with_curator(lambda curator: curating.mine(curator, rebuild=rebuild, as_json=json))


@app.command("list")
def list_(
    layer: Layer = None,
    substrate: Substrate = None,
    framework: Framework = None,
    subject: Subject = None,
    status: Status = None,
    json: Json = False,
    server: Server = None,
) -> None:
    """List the lessons, best first."""
    search([], layer, substrate, framework, subject, status, None, json, server)


@app.command()
def search(
    words: Annotated[list[str] | None, typer.Argument(metavar="WORD", help="All must occur.")] = None,
    layer: Layer = None,
    substrate: Substrate = None,
    framework: Framework = None,
    subject: Subject = None,
    status: Status = None,
    limit: Annotated[int | None, typer.Option(min=1, help="Default: all.")] = None,
    json: Json = False,
    server: Server = None,
) -> None:
    """Search the lessons' text, within any of the four axes."""
    from aegis.lessons import Query
    from aegis_cli import reviewing

    axes = {"layer": layer, "substrate": substrate, "framework": framework, "subject": subject}
    query = Query.of(words=" ".join(words or ()), status=status, **axes)
    reviewing.with_reviewer(server, lambda reviewer: reviewing.search(reviewer, query, limit, as_json=json))


@app.command()
def show(lesson: LessonId, json: Json = False, server: Server = None) -> None:
    """Print a lesson with its evidence."""
    from aegis_cli import reviewing
    from aegis_knowledge.curator import find

    reviewing.print_lesson(reviewing.with_reviewer(server, lambda reviewer: find(reviewer.search, lesson)), json)


@app.command()
def promote(lesson: LessonId, json: Json = False, server: Server = None) -> None:
    """Make a lesson canonical. Exits 1 if it fails verification or the second scanner."""
    from aegis_cli import reviewing

    reviewing.print_row(reviewing.with_reviewer(server, lambda reviewer: reviewer.promote(lesson)), json)


@app.command()
def reject(
    lesson: LessonId,
    reason: Annotated[str, typer.Option(metavar="TEXT", help="Why. It is scrubbed, and kept.")] = "",
    json: Json = False,
    server: Server = None,
) -> None:
    """Stop a lesson from ever being recalled."""
    from aegis_cli import reviewing

    reviewing.print_row(reviewing.with_reviewer(server, lambda reviewer: reviewer.reject(lesson, reason)), json)


@app.command()
def add(
    file: Annotated[Path, typer.Argument(help="A lesson, in YAML.")],
    runs: Annotated[list[str] | None, typer.Option("--run", metavar="RUN", help="Evidence. Can be repeated.")] = None,
    hosts: Hosts = None,
    inventory: Inventory = None,
    json: Json = False,
) -> None:
    """Add a lesson by hand. It is scrubbed and verified, and not promoted."""
    from aegis_cli import curating

    names = curating.host_names(hosts, inventory)
    curating.with_curator(lambda curator: curating.add(curator, file, runs or [], names, as_json=json))


@app.command()
def facts(run: RunId, json: Json = False) -> None:
    """Print the facts of a run that a trigger can name."""
    from aegis_cli import curating

    curating.with_curator(lambda curator: curating.print_facts(curator, run, as_json=json))


@app.command()
def controls(
    name: Annotated[str | None, typer.Argument(help="The set to verify against. `all` is every healthy run.")] = None,
    runs: Annotated[list[str] | None, typer.Argument(metavar="RUN", help="Its healthy runs.")] = None,
    json: Json = False,
) -> None:
    """Print the control set, or name another."""
    from aegis_cli import curating

    curating.with_curator(lambda curator: curating.controls(curator, name, runs or [], as_json=json))


@app.command()
def export(
    folder: Annotated[Path, typer.Argument(help="Gets a file for each lesson.")],
    verified: Annotated[bool, typer.Option("--verified", help="Also those not yet promoted.")] = False,
    json: Json = False,
) -> None:
    """Write the canonical lessons as files to keep in git."""
    from aegis_cli import curating

    curating.with_curator(lambda curator: curating.export(curator, folder, verified=verified, as_json=json))


@app.command("import")
def import_(
    paths: Annotated[list[Path] | None, typer.Argument(metavar="PATH", help="Files, or folders of them.")] = None,
    starter: Annotated[bool, typer.Option("--starter", help="The lessons that ship with Aegis.")] = False,
    json: Json = False,
) -> None:
    """Add exported lessons. The canonical ones stay so, unless a run here contradicts them."""
    from aegis_cli import curating
    from aegis_knowledge.files import STARTER

    if not (every := [*(paths or ()), *[STARTER] * starter]):
        raise BadInput("Give files or folders of lessons, or --starter.")
    curating.with_curator(lambda curator: curating.import_(curator, every, as_json=json))


@app.command()
def ratchet(
    folder: Annotated[Path | None, typer.Argument(help="Exported lessons. Default: the knowledge base.")] = None,
    json: Json = False,
) -> None:
    """Exit 1 unless every canonical lesson is retrievable, actionable and attributed, and none has been lost."""
    from aegis_cli import ratcheting

    raise typer.Exit(ratcheting.check(folder, as_json=json))


@app.command()
def scrub(hosts: Hosts = None, inventory: Inventory = None) -> None:
    """Copy standard input to standard output, without addresses, names, ids and keys."""
    from aegis_cli import curating

    curating.scrub(curating.host_names(hosts, inventory))
