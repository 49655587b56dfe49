"""The flags that several commands share."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer


class DeviceChoice(StrEnum):
    auto = "auto"
    cpu = "cpu"
    cuda = "cuda"


def _print_version(wanted: bool) -> None:
    if wanted:
        from aegis.attestation.predicate import own_version

        print("aegis", own_version()["aegis"])
        raise typer.Exit


Version = Annotated[bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")]
Targets = Annotated[list[Path], typer.Argument(metavar="TARGET", help="Target files, or folders of them.")]
RunId = Annotated[str, typer.Argument(metavar="RUN", help="A run's id, or the start of it.")]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object a line.")]
Device = Annotated[DeviceChoice, typer.Option(help="Where kernels run. auto uses a GPU if there is one.")]
Arch = Annotated[str | None, typer.Option(metavar="sm_89|sm_90|sm_100", help="Default: the GPU at hand, or sm_90.")]
Seed = Annotated[int, typer.Option(help="Chooses the attacks.")]
Budget = Annotated[float, typer.Option(metavar="SECONDS", help="The time allowed for each target.")]
Out = Annotated[Path, typer.Option(metavar="DIR", help="Where reproducers, patches and attestations go.")]
NoIsolation = Annotated[bool, typer.Option("--no-isolation", help="Run targets unconfined if they cannot be confined.")]
Server = Annotated[str | None, typer.Option(metavar="HOST:PORT", help="A gateway to use. AEGIS_TOKEN is its token.")]
Sarif = Annotated[Path | None, typer.Option(metavar="FILE", help="Also write the results as SARIF 2.1.0.")]
Junit = Annotated[Path | None, typer.Option(metavar="FILE", help="Also write the results as JUnit XML.")]
Baseline = Annotated[Path | None, typer.Option(metavar="FILE", help="Accepted findings, which do not fail the run.")]
UpdateBaseline = Annotated[bool, typer.Option("--update-baseline", help="Accept what is found, and write --baseline.")]
Apply = Annotated[bool, typer.Option("--apply", help="Write the verified patch into the source.")]
Pr = Annotated[str | None, typer.Option(metavar="OWNER/REPO", help="Open a pull request with the verified patch.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="With --pr: show the pull request, and do not open it.")]
Keys = Annotated[
    list[Path] | None, typer.Option("--key", metavar="PUBLIC_KEY", help="A key that may sign seals. Can be repeated.")
]
