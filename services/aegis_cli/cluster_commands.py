"""`aegis cluster`. As in `main`, each command imports what it needs when it runs."""

from pathlib import Path
from typing import Annotated

import typer

from aegis_cli.flags import Json

app = typer.Typer(help="Bring a job up on Kubernetes, in dependency order.", no_args_is_help=True)

File = Annotated[Path, typer.Argument(metavar="FILE", help="The cluster file.")]
Kubeconfig = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Default: the cluster file's, then KUBECONFIG, then ~/.kube/config.")
]
Context = Annotated[str | None, typer.Option(metavar="NAME", help="Default: the cluster file's, then the current one.")]
Force = Annotated[bool, typer.Option("--force-conflicts", help="Take over fields that another manager has set.")]


@app.command()
def plan(
    file: File, kubeconfig: Kubeconfig = None, context: Context = None, force: Force = False, json: Json = False
) -> None:
    """Print what would be applied, as YAML, with the digest that approves it. Changes nothing."""
    from aegis_cli import clusters

    raise typer.Exit(clusters.plan(clusters.Request(file, kubeconfig, context, force), as_json=json))


@app.command()
def apply(
    file: File,
    approve: Annotated[
        str | None, typer.Option(metavar="DIGEST", help="The plan's digest. Without it, a terminal is asked.")
    ] = None,
    wait: Annotated[int, typer.Option(metavar="SECONDS", min=0, max=86400, help="How long to wait in all.")] = 900,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    force: Force = False,
    json: Json = False,
) -> None:
    """Take each step whose prerequisites have passed. Run it again to resume."""
    from aegis_cli import clusters

    raise typer.Exit(clusters.apply(clusters.Request(file, kubeconfig, context, force), approve, wait, as_json=json))


@app.command()
def status(file: File, kubeconfig: Kubeconfig = None, context: Context = None, json: Json = False) -> None:
    """Say which steps have passed, and what blocks the rest. Only reads."""
    from aegis_cli import clusters

    raise typer.Exit(clusters.status(clusters.Request(file, kubeconfig, context), as_json=json))
