"""The cluster file."""

from decimal import Decimal
from typing import Annotated, Literal

from lightkube.utils.quantity import parse_quantity
from pydantic import AfterValidator, BeforeValidator, Field, StrictBool

from aegis.documents import Section
from aegis_fleet.fields import matching

MAX_NODES = 5000  # Kubernetes' own limit


def _number_as_text(value: object) -> object:
    """Not a fraction, which would lose its spelling: YAML reads 1.10 as 1.1."""
    return str(value) if type(value) is int else value


def _quantity(value: object) -> str:
    try:
        if (parse_quantity(str(value)) or Decimal()) > 0:
            return str(value)
    except ValueError:
        pass
    raise ValueError("should be a quantity, such as 4, 500m or 64Gi")


def _label(longest: int) -> AfterValidator:
    what = f"up to {longest} lower-case letters, digits and inner hyphens"
    return matching(rf"[a-z0-9]([-a-z0-9]{{0,{longest - 2}}}[a-z0-9])?", what)


Word = Annotated[str, matching(r"[!-~]{1,512}", "one word, of up to 512 characters")]
Text = Annotated[str, BeforeValidator(_number_as_text)]
Variable = Annotated[str, matching(r"[A-Za-z_][A-Za-z0-9_]*", "the name of a variable")]
FileName = Annotated[str, matching(r"[^\0]{1,4096}", "a path")]
Count = Annotated[int, Field(strict=True, ge=1, le=MAX_NODES)]


class Gang(Section):
    """Pods that work together, one to a node."""

    image: Word
    command: tuple[Text, ...] = ()
    nodes: Count | None = None
    gpus: Count | None = None
    nics: Annotated[int, Field(strict=True, ge=0, le=MAX_NODES)] | None = None
    env: dict[Variable, Text] = Field(default_factory=dict)
    resources: dict[Word, Annotated[str, BeforeValidator(_quantity)]] = Field(default_factory=dict)
    claims: dict[str, Word] = Field(default_factory=dict)  # from a mount path to a PersistentVolumeClaim
    annotations: dict[str, Text] = Field(default_factory=dict)
    service_account: Word | None = None
    pull_secret: Word | None = None
    host_network: StrictBool = False


class Workload(Gang):
    command: Annotated[tuple[Text, ...], Field(min_length=1)]
    nodes: Count
    depends_on: tuple[Word, ...] = ()


class Benchmark(Gang):
    min_busbw: Annotated[float, Field(gt=0, allow_inf_nan=False)] | None = None  # GB/s
    read_log: StrictBool = True


class Plugins(Section):
    """Images. A plugin that is left out is the cluster's own, or is among the manifests."""

    gpu: Word | None = None
    fabric: Word | None = None


class Source(Section):
    path: FileName
    step: Literal["drivers", "plugins", "operator", "workload"] | None = None


def _source(value: object) -> object:
    return {"path": value} if isinstance(value, str) else value


class ClusterFile(Section):
    # Short enough for what operators add to a pod's name.
    name: Annotated[str, _label(32), matching(r"[a-z].*", "begun with a letter")]
    namespace: Annotated[str, _label(63)] = "default"
    kubeconfig: FileName | None = None
    context: str | None = None
    inventory: FileName
    plugins: Plugins = Plugins()
    fabric_resource: Word | None = None
    tolerate: tuple[Word, ...] = ()
    reboot_guard: StrictBool = True
    operator: Literal["none", "mpi", "trainer"] = "none"
    runtime: Word = "torch-distributed"
    manifests: tuple[Annotated[Source, BeforeValidator(_source)], ...] = ()
    benchmark: Benchmark | None = None
    workload: Workload | None = None
