"""Names that are everybody's, and so identify nobody."""

import re

# Words that stand where a name or a secret could: "host: unreachable", "password: required".
ORDINARY = frozenset(
    """
    a all an and any are as at auto be but by can cannot default denied disabled does empty enabled error expired
    failed false for found from has have if in incorrect info int invalid is it its localhost may missing must name nil
    no none not null of off ok on optional or redacted refused required self set should str string that the then this
    timeout to true undefined unknown unreachable unset warning was when will with yes
    client cpu cuda device gpu host hostname kernel local memory node pinned port remote server user username
    """.split()
)
# Accounts and machines named for their role. Removed where they are named as such, but not wherever the word occurs.
ROLES = ORDINARY | frozenset(
    """
    admin aegis agent attestor blue build cache cluster compute data database debian deploy docker example fleet gateway
    guest head launcher liger login main master model nats nccl nvidia oauth2 operator oracle password postgres project
    proxy python pytorch redis registry research root runner sandbox secret service shared slurm storage system test
    token torch train trainer training triton ubuntu verifier vllm work worker workspace
    """.split()
)
# What a dotted name starts with when it is code: `self.net`, `scipy.io`, PTX's `ld.local`.
CODE_ROOTS = frozenset(
    """
    aegis args cfg cls com config ctx cvta fla io java jax kernel ld model net nn np numpy org os rc scipy self settings
    st sys tensor tensorflow tf tl torch torchaudio torchvision transformers triton vllm vm
    """.split()
)
_FILE_ENDINGS = frozenset(
    """
    bin c cc cfg conf cpp crt csv cu cubin cuh deb err gz h hpp html ini js json jsonl key ko lock log md mount out pem
    pt ptx py pyc rpm run safetensors scope service sh slice so socket tar target timer toml txt whl xml yaml yml zip
    """.split()
)
# Endings that are also file types or common attributes (`.sh`, `.to`, `.id`) are left out.
DOMAIN_ENDINGS = frozenset(
    """
    ai app arpa au biz br ca ch cloud cluster cn co com corp cz de dev dk edu es eu example fi fr gov hk home hpc il
    internal intra intranet invalid io jp kr lab lan local localdomain mil net nl nz org private ru se sg svc tech test
    tw uk us xyz
    """.split()
)

_PUBLIC_DOMAINS = """
    amd.com anaconda.org apache.org arxiv.org aws.amazon.com cert-manager.io cloud.google.com cncf.io conda-forge.org
    coreos.com debian.org docker.com docker.io ecr.aws gcr.io ghcr.io github.com githubusercontent.com gitlab.com
    gnu.org hf.co huggingface.co in-toto.io intel.com k8s.aws k8s.io kernel.org kubeflow.org kubernetes.io llvm.org
    mellanox.com microsoft.com nats.io nebius.ai nebius.com numpy.org nvcr.io nvidia.com nvidia.github.io
    ofiwg.github.io open-mpi.org openai.com openucx.org postgresql.org prometheus.io pypi.org python.org
    pythonhosted.org pytorch.org quay.io ray.io readthedocs.io redhat.com schedmd.com sigstore.dev sqlite.org
    stackoverflow.com tavily.com triton-lang.org ubuntu.com vllm.ai w3.org wandb.ai wikipedia.org x-k8s.io
    """.split()
_PUBLIC_HOST = re.compile(
    # A numbered or internal name under a public domain is one of its owner's machines.
    rf"(?:(?!(?:corp|internal)\.)(?:[a-z-]+|(?:us|eu)-[a-z]+-?\d)\.){{0,4}}"
    rf"(?:{'|'.join(map(re.escape, _PUBLIC_DOMAINS))})"
    r"|(?:ec2|s3|[a-z]+)(?:\.[a-z]{2}-[a-z]+-\d)?\.(?:amazonaws|googleapis)\.com"
    r"|localhost(?:\.localdomain)?|(?:svc\.)?cluster\.local|kubernetes\.default\.svc(?:\.cluster\.local)?"
)
# Hardware, software and formats whose names are numbered like a machine's.
_PRODUCT = re.compile(
    r"(?:gb|gh|mi|rtx|gfx|[abhlptv])-?\d{1,4}[a-z]?(?:-(?:sxm|pcie|nvl|hbm|\d+gb).*)?"
    r"|(?:amd|arm|aarch|bf|block|bond|clang|connectx|cp|cu|cuda|cx|dim|en[a-z]|epoch|eth|float|fp|gcc|gen|gpt|ib[a-z]?"
    r"|int|ipv|iso|layer|line|llama|llvm|mlx|nccl|numa|pcie|port|py|python|rank|resnet|rhel|rocm|sha|sm|step|tf|top"
    r"|torch|triton|ubuntu|uint|utf|uverbs|xid)-?\d.*"
    r"|(?:cpu|gpu|nic|node)\d|x86.*|default\d+|[a-z]{2}-[a-z]+-\d[a-z]?|[a-z]+\d[a-z0-9-]*\.(?:\d*x?large|metal)"
)


def is_code(name: str) -> bool:
    """Whether a dotted name is an attribute, such as `args.master` or `process.host`."""
    first, *rest = name.lower().split(".")
    return bool(rest) and rest[-1] not in DOMAIN_ENDINGS and (first in CODE_ROOTS or rest[-1] in ORDINARY)


def is_file(name: str) -> bool:
    return "." in name and name.rpartition(".")[2] in _FILE_ENDINGS


def is_public(host: str) -> bool:
    return bool(_PUBLIC_HOST.fullmatch(host.lower()))


def is_product(name: str) -> bool:
    return bool(_PRODUCT.fullmatch(name.lower()))
