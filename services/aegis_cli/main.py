"""The `aegis` command. Each command imports what it needs when it runs, so that `--help` is instant."""

import gc
import io
import os
import sys
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from aegis.errors import AegisError, BadInput
from aegis.limits import DEFAULT_BUDGET_SECONDS, DEFAULT_PARALLEL, DEFAULT_TOKENS, DEFAULT_TRIALS
from aegis_cli import cluster_commands, flags, lesson_commands, log_commands, node_commands
from aegis_cli.flags import Arch, Budget, Device, DeviceChoice, Json, NoIsolation, Out, RunId, Seed, Server, Targets
from aegis_cli.options import CiOptions, Options
from aegis_cli.outages import announce_outages

if TYPE_CHECKING:
    from aegis_cli.ci.ledger import Ledger

app = typer.Typer(
    help="Finds the input that breaks a Triton kernel, patches the kernel, verifies the patch and signs the result.",
    epilog="Exit codes: 0 clean, healed or tuned, 1 a defect stands, 2 bad usage or input, 3 could not check.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.add_typer(log_commands.app, name="log")
app.add_typer(lesson_commands.app, name="lessons")
app.add_typer(node_commands.app, name="node")
app.add_typer(cluster_commands.app, name="cluster")


@app.callback()
def _common(version: flags.Version = False) -> None:
    """Holds the options that come before a command."""


@app.command()
def check(
    targets: Targets,
    json: Json = False,
    device: Device = DeviceChoice.auto,
    arch: Arch = None,
    seed: Seed = 0,
    budget: Budget = DEFAULT_BUDGET_SECONDS["check"],
    out: Out = Path("aegis-out"),
    no_isolation: NoIsolation = False,
    server: Server = None,
    sarif: flags.Sarif = None,
    junit: flags.Junit = None,
    baseline: flags.Baseline = None,
    update_baseline: flags.UpdateBaseline = False,
) -> None:
    """Find and reproduce defects."""
    ci = CiOptions(sarif, junit, baseline, update_baseline)
    _run(targets, Options("check", json, device.value, arch, seed, budget, out, no_isolation, server, False, ci))


@app.command()
def heal(
    targets: Targets,
    apply: flags.Apply = False,
    pr: flags.Pr = None,
    dry_run: flags.DryRun = False,
    json: Json = False,
    device: Device = DeviceChoice.auto,
    arch: Arch = None,
    seed: Seed = 0,
    budget: Budget = DEFAULT_BUDGET_SECONDS["heal"],
    out: Out = Path("aegis-out"),
    no_isolation: NoIsolation = False,
    server: Server = None,
    sarif: flags.Sarif = None,
    junit: flags.Junit = None,
    baseline: flags.Baseline = None,
) -> None:
    """Check, patch, verify, benchmark and sign."""
    ci = CiOptions(sarif, junit, baseline)
    options = Options("heal", json, device.value, arch, seed, budget, out, no_isolation, server, apply, ci, pr, dry_run)
    _run(targets, options)


@app.command()
def tune(
    targets: Annotated[list[Path] | None, typer.Argument(metavar="TARGET", help="Files, or folders.")] = None,
    workload: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Tune a command of your own, unisolated, in place of a target.")
    ] = None,
    trials: Annotated[int | None, typer.Option(help=f"The most that are timed. Default: {DEFAULT_TRIALS}.")] = None,
    tokens: Annotated[int | None, typer.Option(help=f"The most that models get. Default: {DEFAULT_TOKENS}.")] = None,
    parallel: Annotated[int | None, typer.Option(help=f"Trials in hand at once. Default: {DEFAULT_PARALLEL}.")] = None,
    budget: Annotated[
        float | None,
        typer.Option(metavar="SECONDS", help=f"Summed over trials. Default: {DEFAULT_BUDGET_SECONDS['tune']:g}."),
    ] = None,
    apply: flags.Apply = False,
    pr: flags.Pr = None,
    dry_run: flags.DryRun = False,
    json: Json = False,
    device: Device = DeviceChoice.auto,
    arch: Arch = None,
    seed: Annotated[int, typer.Option(help="Chooses the attacks, and steers the search.")] = 0,
    out: Out = Path("aegis-out"),
    no_isolation: NoIsolation = False,
    server: Server = None,
) -> None:
    """Search for a faster variant, one change at a time. Verify and sign the winner."""
    if bool(targets) == bool(workload):
        raise BadInput("Give either a TARGET or --workload FILE.")
    if described := next((path for path in targets or () if path.suffix in (".yaml", ".yml")), None):
        raise BadInput(f"{described} is not a target file. If it is a workload, give it to --workload.")
    if workload:
        given = {
            "tokens": tokens is not None, "parallel": parallel is not None, "apply": apply, "pr": pr, "arch": arch,
            "dry-run": dry_run, "device": device != DeviceChoice.auto, "no-isolation": no_isolation, "server": server,
        }  # fmt: skip
        if stray := next((name for name in given if given[name]), None):
            raise BadInput(f"--{stray} is for a target, and cannot go with --workload.")
        from aegis_cli.workloads import tune_workload

        raise typer.Exit(tune_workload(workload, seconds=budget, trials=trials, seed=seed, out=out, as_json=json))
    limits = {"trials": trials, "tokens": tokens, "parallel": parallel}
    seconds = DEFAULT_BUDGET_SECONDS["tune"] if budget is None else budget
    options = Options("tune", json, device.value, arch, seed, seconds, out, no_isolation, server, apply)
    chosen = {name: limit for name, limit in limits.items() if limit is not None}
    _run(targets or [], replace(options, pr=pr, dry_run=dry_run, limits=chosen))


def _run(paths: list[Path], options: Options) -> None:
    if options.dry_run and (options.pr is None or options.apply):
        raise BadInput("--dry-run shows what --pr would open, so it needs --pr, and cannot go with --apply.")
    if options.ci == CiOptions():  # The ledger's imports would hold up the start of the sandbox.
        raise typer.Exit(_run_targets(paths, options, None))
    from aegis_cli.ci.ledger import Ledger

    with Ledger(options.ci, paths) as ledger:
        raise typer.Exit(_run_targets(paths, options, ledger))


def _run_targets(paths: list[Path], options: Options, ledger: "Ledger | None") -> int:
    from aegis.settings import load_settings
    from aegis_sandbox.start import start_server

    settings, unisolated = load_settings(), options.no_isolation
    elsewhere = options.server is not None or settings.nats_url
    if elsewhere and unisolated:
        raise BadInput("A served sandbox decides its own isolation. Give --no-isolation to `aegis serve sandbox`.")
    start = partial(
        start_server, want_gpu=options.device != "cpu", allow_unisolated=unisolated or settings.no_isolation
    )
    with nullcontext() if elsewhere else start(settings.home) as jail:
        from aegis_cli.runs import run_targets

        return run_targets(paths, options, settings, jail, ledger)


@app.command()
def report(run: RunId, json: Json = False, out: Out = Path("aegis-out"), server: Server = None) -> None:
    """Print a run's result and write its files. Waits for a run that services are working on."""
    from aegis.settings import load_settings
    from aegis_cli import backends, runs

    wait = server is not None or bool(load_settings().nats_url)
    work = partial(runs.report_run, prefix=run, out=out, wait=wait, as_json=json)
    raise typer.Exit(backends.with_backend(server, work))


@app.command()
def cancel(run: RunId, json: Json = False, server: Server = None) -> None:
    """End a run early."""
    import asyncio

    from aegis.settings import load_settings
    from aegis_cli.history import cancel_run

    asyncio.run(cancel_run(load_settings(), server, run, as_json=json))


@app.command()
def serve(
    services: Annotated[
        list[str],
        typer.Argument(
            metavar="SERVICE", help="gateway, oracle, knowledge, red, sandbox, blue, evolver, verifier, attestor."
        ),
    ],
    listen: Annotated[str, typer.Option(metavar="HOST:PORT", help="The gateway's address.")] = "127.0.0.1:7411",
    cockpit: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="Where the gateway also serves the web cockpit.")
    ] = None,
    monitor: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="Where to serve /healthz, /readyz and /metrics.")
    ] = None,
    device: Annotated[DeviceChoice, typer.Option(help="The sandbox's. cuda fails without a GPU.")] = DeviceChoice.auto,
    no_isolation: NoIsolation = False,
) -> None:
    """Run services on the NATS of AEGIS_NATS_URL, until SIGTERM or Ctrl-C."""
    from aegis.settings import load_settings
    from aegis_cli import serving, wiring

    settings = load_settings()
    plan = wiring.Plan.of(services, settings, listen, monitor, device.value, no_isolation, cockpit)
    raise typer.Exit(serving.serve(plan, settings))


@app.command()
def ui(
    listen: Annotated[str, typer.Option(metavar="HOST:PORT", help="The cockpit's address.")] = "127.0.0.1:7412",
    no_open: Annotated[bool, typer.Option("--no-open", help="Only print the link, and open no browser.")] = False,
    no_isolation: NoIsolation = False,
) -> None:
    """Serve the web cockpit, until Ctrl-C. It shows every run live, and starts new ones."""
    from aegis_cli.cockpit import serve_cockpit

    serve_cockpit(listen, browser=not no_open, no_isolation=no_isolation)


@app.command()
def verify(
    attestation: Annotated[
        Path, typer.Argument(metavar="ATTESTATION", help="A heal's or a tune's attestation.json, or its whole folder.")
    ],
    key: Annotated[
        list[Path], typer.Option(metavar="PUBLIC_KEY", help="The signer's, as `aegis key` prints it. Can be repeated.")
    ],
    files: Annotated[list[Path] | None, typer.Argument(metavar="FILE", help="Files that it must cover.")] = None,
    rerun: Annotated[bool, typer.Option("--rerun", help="Also repeat the evidence, in the sandbox.")] = False,
    budget: Budget = DEFAULT_BUDGET_SECONDS["heal"],
    no_isolation: NoIsolation = False,
    json: Json = False,
) -> None:
    """Check an attestation offline."""
    from aegis.submission import check_options
    from aegis_cli import signatures

    check_options(budget, None, 0)
    again = signatures.RerunOptions(budget, no_isolation) if rerun else None
    raise typer.Exit(signatures.verify(attestation, key, files or [], again, as_json=json))


@app.command()
def key(
    rotate: Annotated[bool, typer.Option("--rotate", help="First replace the signing key with a new one.")] = False,
    every: Annotated[bool, typer.Option("--all", help="Also print the keys that it replaced.")] = False,
    json: Json = False,
) -> None:
    """Print the public key that signs this machine's attestations."""
    from aegis_cli.signatures import print_keys

    print_keys(rotate=rotate, every=every, as_json=json)


@app.command()
def init(
    function: Annotated[str, typer.Argument(metavar="MODULE:FUNCTION", help="MODULE may be a path to a .py file.")],
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Default: FUNCTION_target.py.")] = None,
    reference: Annotated[
        str | None, typer.Option(metavar="MODULE:FUNCTION", help="The same computation in plain PyTorch.")
    ] = None,
    report: Annotated[
        Path | None, typer.Option("--from", metavar="FILE", help="Model the inputs on a call in an --aegis-json file.")
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace the file if it exists.")] = False,
    json: Json = False,
    no_isolation: NoIsolation = False,
) -> None:
    """Draft a target file for a function."""
    from aegis.settings import load_settings
    from aegis_cli.drafting import command
    from aegis_sandbox.start import start_server

    settings, request = load_settings(), command.Request.of(function, out, reference, report, overwrite=force)
    with start_server(settings.home, want_gpu=False, allow_unisolated=no_isolation or settings.no_isolation) as jail:
        command.init(request, jail, settings, as_json=json)


@app.command()
def doctor(json: Json = False) -> None:
    """Try what Aegis needs of this machine, and say how to get what is missing."""
    from aegis.settings import load_settings
    from aegis_cli.doctor import examine

    raise typer.Exit(examine(load_settings(), as_json=json))


app.command()(node_commands.nccl)  # Help lists commands in the order in which they are added.


def main() -> None:
    gc.set_threshold(50_000)  # With the default of 700, collections take a good part of the time that imports do.
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")  # Its core would write lines that are not ours, and not JSON.
    if isinstance(sys.stdout, io.TextIOWrapper):  # Reports have signs such as ±, and JSON is UTF-8 in any locale.
        sys.stdout.reconfigure(encoding="utf-8", errors=sys.stdout.errors)
    announce_outages()
    try:
        app()
    except (AegisError, OSError) as error:
        from aegis_cli.terminal import complain

        complain(str(error))
        sys.exit(error.exit_code if isinstance(error, AegisError) else 3)
