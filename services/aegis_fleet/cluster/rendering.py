"""A plan as plain YAML."""

import re

import yaml

from aegis_fleet.cluster.plan import Plan


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True


# Text that PyYAML would leave bare, and that kubectl would then read as a number or a truth value.
_Dumper.add_implicit_resolver(
    "tag:yaml.org,2002:float",
    re.compile(r"^(?:[yYnN]|[-+]?(?:0[oO][0-7_]+|0[xX][0-9a-fA-F_]+|0[bB][01_]+|[0-9_.]+(?:[eE][-+]?[0-9]+)?))$"),
    list("yYnN+-.0123456789"),
)


def as_yaml(plan: Plan) -> str:
    """A Secret is named and left out, since this goes to terminals and to CI logs."""
    parts = [_comment(f"{plan.outline}Digest: {plan.digest}")]
    for item in plan.items:
        heading = f"{item.step}: from {item.manifest.place()}"
        if item.manifest.kind == "Secret":
            parts.append(_comment(f"{heading}: {item.manifest.ref} is not shown"))
        else:
            body = yaml.dump(item.manifest.body, Dumper=_Dumper, sort_keys=False, width=120)
            parts.append(f"---\n{_comment(heading)}{body}")
    return "".join(parts)


def _comment(text: str) -> str:
    printable = ("".join(c if c.isprintable() else "?" for c in line) for line in text.split("\n"))
    return "".join(f"# {line}\n" for line in printable)
