"""Writing a run's files and, on request, the patched source."""

import os
import stat
from collections.abc import Sequence
from pathlib import Path

from aegis.artifacts import artifacts_of, stem_of, with_paths
from aegis.blobs import BlobReader, write_atomically
from aegis.errors import BadInput
from aegis.events import PatchVerified, RunRequested
from aegis.log import Record, latest
from aegis.model import sha256
from aegis.report import Report
from aegis.sources import Placement
from aegis_cli import out_folder


async def write(target: Path, records: Sequence[Record], blobs: BlobReader, out: Path) -> Report:
    """Returns the report, with the paths of its files. A run with no finding writes nothing."""
    report = Report.of(str(target), records)
    folder = out.absolute() / f"{stem_of(target.name)}-{report.run}"
    files = await artifacts_of(records, blobs, os.path.relpath(target.parent.resolve() / target.name, folder.resolve()))
    try:
        for name, data in files.items():
            out_folder.make(out)
            folder.mkdir(exist_ok=True)
            (folder / name).write_bytes(data)
    except OSError as error:
        remedy = f"The run is kept: `aegis report {report.run} --out DIR` writes its files elsewhere."
        raise BadInput(f"Cannot write to {folder}: {error.strerror}. {remedy}") from None
    return with_paths(report, list(files), folder)


async def apply(target: Path, records: Sequence[Record], blobs: BlobReader) -> None:
    """Writes the verified source over the original, unless any file has been edited meanwhile."""
    request, verified = latest(records, RunRequested), latest(records, PatchVerified)
    assert request and verified
    patched = verified.proposal.source
    original, placement = patched.unpatched(request.source), Placement.of(patched, request.source, request.path)
    roots = dict.fromkeys(placement.paths, target.absolute().parent)
    roots |= {name: Path(file.root) for name, file in original.installed.items() if name in roots}
    paths = {name: (root / name).resolve() for name, root in roots.items()}
    try:
        for name, path in paths.items():
            if name in original.installed and not path.exists():
                raise BadInput(f"The sandbox has {path}, and this machine does not. Apply the patch to your own copy.")
            if sha256(path.read_bytes()) != original.files[name]:
                raise BadInput(f"{path} changed during the run, so the patch was not applied to it.")
        for name, path in paths.items():
            write_atomically(path, await blobs.get(patched.files[name]), stat.S_IMODE(path.stat().st_mode))
    except OSError as error:
        raise BadInput(f"The patch could not be applied in {placement.folder}: {error.strerror}.") from None
