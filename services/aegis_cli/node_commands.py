"""`aegis node` and `aegis nccl`. As in `main`, each command imports what it needs when it runs."""

from pathlib import Path
from typing import Annotated

import typer

from aegis.errors import BadInput
from aegis_cli.flags import Json

app = typer.Typer(help="Inspect, check and configure GPU nodes.", no_args_is_help=True)

Inventory = Annotated[
    Path | None, typer.Option("--inventory", "-i", metavar="FILE", help="Hosts to reach by SSH. Default: this machine.")
]
Roots = Annotated[list[Path] | None, typer.Option("--root", metavar="DIR", help="A captured tree. Can be repeated.")]
Profile = Annotated[Path | None, typer.Option(metavar="FILE", help="What the nodes should be.")]
Name = Annotated[str | None, typer.Option(metavar="NODE", help="What to call this machine. Default: its host name.")]
AllReduce = Annotated[bool, typer.Option("--all-reduce", help="Also run one, with the PyTorch on the nodes.")]
Waive = Annotated[list[str] | None, typer.Option(metavar="CHECK", help="Accept a check's result. Can be repeated.")]


@app.command()
def inspect(
    inventory: Inventory = None,
    roots: Roots = None,
    profile: Profile = None,
    name: Name = None,
    save: Annotated[Path | None, typer.Option(metavar="DIR", help="Save each node as a tree, for --root.")] = None,
    json: Json = False,
) -> None:
    """Show each node's GPUs, driver, fabric, routes, memory and topology."""
    from aegis_cli import nodes

    raise typer.Exit(nodes.inspect(nodes.Scope.of(inventory, roots, profile, name), save, as_json=json))


@app.command()
def check(
    inventory: Inventory = None,
    roots: Roots = None,
    profile: Profile = None,
    name: Name = None,
    waive: Waive = None,
    all_reduce: AllReduce = False,
    nccl_log: Annotated[
        list[Path] | None, typer.Option(metavar="LOG", help="Judge the collective by a job's log. Can be repeated.")
    ] = None,
    json: Json = False,
) -> None:
    """Run the 25 checks. Exits 1 if one fails, and 3 if one is unknown."""
    from aegis_cli import nodes

    scope = nodes.Scope.of(inventory, roots, profile, name, waive)
    raise typer.Exit(nodes.check(scope, nccl_log or [], all_reduce=all_reduce, as_json=json))


@app.command()
def configure(
    inventory: Inventory = None,
    profile: Profile = None,
    apply: Annotated[bool, typer.Option("--apply", help="Make the changes, and check again.")] = False,
    approve: Annotated[
        str | None, typer.Option(metavar="DIGEST", help="The plan's digest. Without it, a terminal is asked.")
    ] = None,
    waive: Waive = None,
    all_reduce: AllReduce = False,
    json: Json = False,
) -> None:
    """Show what would bring the nodes to the inventory and the profile. Changes nothing without --apply."""
    from aegis_cli import configuring, nodes

    if not apply and (approve or all_reduce):
        raise BadInput("--approve and --all-reduce go with --apply.")
    scope = nodes.Scope.of(inventory, None, profile, None, waive)
    if apply:
        raise typer.Exit(configuring.apply(scope, approve, all_reduce=all_reduce, as_json=json))
    raise typer.Exit(configuring.show_plan(scope, as_json=json))


def nccl(
    logs: Annotated[list[Path], typer.Argument(metavar="LOG", help="With NCCL_DEBUG=INFO. - is standard input.")],
    merge: Annotated[bool, typer.Option("--merge", help="The logs are parts of one job.")] = False,
    json: Json = False,
) -> None:
    """Say which transport each rank chose, why, and the fix. Exits 1 on a fallback to TCP."""
    from aegis_cli import nodes

    raise typer.Exit(nodes.diagnose_logs([logs] if merge else [[log] for log in logs], as_json=json))
