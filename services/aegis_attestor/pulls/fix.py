"""All that a pull request is made from, read from the run."""

import ast
import posixpath
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Self

from aegis import sources
from aegis.attestation.predicate import Heal
from aegis.events import AttackFinished, Attested, PatchVerified, RunRequested, VariantChecked
from aegis.findings import Finding
from aegis.model import sha256
from aegis.observations import Launch, Site, sites_of
from aegis.runtime import Run
from aegis.tuning import BASELINE
from aegis_attestor.statement import heal_of, original_of

MAX_NAME_CHARS = 48


@dataclass(frozen=True)
class Fix:
    heal: Heal
    findings: tuple[Finding, ...]
    original: Mapping[str, bytes]
    patched: Mapping[str, bytes]  # only the files that changed
    homes: Mapping[str, str]  # where the requester has each file, which tells namesakes apart
    patch_digest: str
    envelope: bytes
    public_key: str
    launches: tuple[Launch, ...] = ()  # the original's, if it was tuned

    @classmethod
    async def of(cls, run: Run) -> Self:
        verified, attested, source = run.latest(PatchVerified), run.latest(Attested), original_of(run)
        original, after = await source.read(run.blobs), await verified.proposal.source.read(run.blobs)
        roots = dict.fromkeys(original, posixpath.dirname(run.latest(RunRequested).path))
        roots |= {name: file.root for name, file in source.installed.items()}
        checks = (record.event for record in run.records if isinstance(record.event, VariantChecked))
        return cls(
            heal=heal_of(run),
            findings=run.latest(AttackFinished).findings,
            original=original,
            patched={name: data for name, data in after.items() if data != original[name]},
            homes={name: posixpath.normpath(posixpath.join(root, name)) for name, root in roots.items()},
            patch_digest=verified.patch,
            envelope=await run.blobs.get(attested.attestation),
            public_key=attested.public_key,
            launches=next((check.launches for check in checks if check.trial == BASELINE), ()),
        )

    @property
    def kernel(self) -> str:
        """In letters that mean nothing in a title, a commit message, a ref or a path."""
        symptom = self.findings[0].symptom if self.findings else None
        name = symptom.kernel or symptom.site.function if symptom else self.launches[0].kernel.function
        return re.sub("[^0-9A-Za-z_]+", "_", name)[:MAX_NAME_CHARS] or "kernel"

    def sites(self) -> Iterator[Site]:
        """The faults, and the kernels and wrappers that their inputs went through."""
        for finding in self.findings:
            yield finding.symptom.site
            yield from sites_of(finding.launches)
        yield from sites_of(self.launches)

    def identity(self, paths: Mapping[str, str]) -> str:
        """Equal for any heal of the same faulty functions, whatever it found first and however it mended them.

        An edit elsewhere in their files leaves it alone. An edit to them, such as a merged fix, changes it.
        """
        involved, parts = {site.function for site in self.sites()}, []
        for name in sorted(self.patched, key=paths.__getitem__):
            data = self.original[name]
            lines, nodes = data.splitlines(), ast.walk(sources.parse(name, data))
            functions = [node for node in nodes if isinstance(node, ast.FunctionDef) and node.name in involved]
            parts.append(paths[name].encode())
            parts += [b"\n".join(lines[node.lineno - 1 : node.end_lineno]) for node in functions] or [data]
        return sha256(b"\0".join(parts))[:10]
