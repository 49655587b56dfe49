"""What a model is told when it is asked for a patch."""

from collections.abc import Sequence

from aegis import sources
from aegis.events import Briefed, PatchRejected
from aegis.findings import Finding
from aegis.observations import Site, sites_of
from aegis_models import Question, material
from aegis_models.edits import Files, Patch, patch_shape

MAX_DIFF = 8 * 2**10

INSTRUCTIONS = f"""\
You repair a Triton kernel with the smallest edits that mend every defect listed.
Each edit replaces the lines from `first_line` to `last_line` of a file, as numbered here, with `text`: whole lines,
indented, without numbers. `summary` is one sentence on what you changed. If you see no repair, give no edits.
A gate compares your patch with `reference` on fresh inputs from all of DOMAIN. It rejects a patch that touches DOMAIN,
`inputs`, `reference` or the options, imports anything but Triton, its libdevice, torch or math, adds `assert`, `raise`
or `try`, or does the work in PyTorch.
{material.CAUTION}"""


def question(brief: Briefed, target: str, files: Files, findings: Sequence[Finding], hint: str) -> Question[Patch]:
    launches = [launch for finding in findings for launch in finding.launches]
    sites = [*(finding.symptom.site for finding in findings), *sites_of(launches)]
    sites = material.located(sites, files)
    shown = material.shown_files(target, files, sites)
    sections = material.joined(
        material.listing(shown, sites),
        material.hardware(brief),
        material.listed("Defects", (_described(finding, files) for finding in findings)),
        material.launches(launches),
        material.listed("Where the repair rules stopped", [hint]),
        material.quotations(brief),
    )
    return Question(INSTRUCTIONS, sections, patch_shape(tuple(shown), max(map(len, shown.values()))))


def last_rejection(rejection: PatchRejected, original: Files, rejected: Files) -> str:
    shared = original.keys() & rejected.keys()
    diff = sources.diff({name: original[name] for name in shared}, rejected).decode(errors="replace")
    return material.joined(
        f"## The last patch, which is not applied above\n{diff:.{MAX_DIFF}}",
        material.listed(f"The gate rejected it at its {rejection.stage} stage", [rejection.reason]),
        material.listed("Defects with it applied", (_described(finding, rejected) for finding in rejection.findings)),
    )


def _described(finding: Finding, files: Files) -> str:
    def place(site: Site) -> str:
        return f"{material.located([site], files)[0].file}:{site.line}"

    symptom = finding.symptom
    passes = f" Passes at {finding.nearest_passing}." * bool(finding.nearest_passing)
    also = "".join(f" Also {other.kind} at {place(other.site)}." for other in finding.related)
    return f"{symptom.kind} at {place(symptom.site)}: {symptom.message}. Fails at {finding.witness}.{passes}{also}"
