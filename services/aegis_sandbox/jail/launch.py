"""What the jail takes over from the calling process: its import path and a few variables."""

import json
import os
import site
import sys
from dataclasses import asdict, dataclass
from importlib.machinery import all_suffixes
from pathlib import Path
from typing import Self

import aegis.errors
import aegis_prover
from aegis_sandbox.jail.values import Isolation

_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_GPU_PATH = "/usr/local/cuda/bin:/usr/local/nvidia/bin"
_INHERITED = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "LD_LIBRARY_PATH")


@dataclass(frozen=True)
class Launch:
    """The keeper's orders."""

    entry: str
    mechanisms: list[Isolation]
    gpu: bool
    hidden: list[str]
    import_path: list[str]
    packages: list[str]
    """Packages and modules that import without lying on `import_path`."""
    caller_pid: int
    control_fd: int

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def from_json(cls, text: str) -> Self:
        return cls(**json.loads(text))


def environment(launch: Launch) -> dict[str, str]:
    search = [*launch.import_path, *(str(package.parent) for package in own_packages())]
    programs = [str(Path(sys.executable).parent), _PATH, *([_GPU_PATH] if launch.gpu else [])]
    inherited = [*_INHERITED, *(["CUDA_VISIBLE_DEVICES", "CUDA_HOME", "TORCH_CUDA_ARCH_LIST"] if launch.gpu else [])]
    variables = {
        "PATH": os.pathsep.join(programs),
        "PYTHONPATH": os.pathsep.join(dict.fromkeys(search)),
        "PYTHONHASHSEED": "0",
        "LANG": "C.UTF-8",
        # torch names its cache after the user, and the jail has no /etc/passwd to ask.
        "USER": "aegis",
        # A fork hangs in the thread pools that its parent started.
        "OMP_NUM_THREADS": "1",
        "OPENBLAS_NUM_THREADS": "1",
        "MKL_NUM_THREADS": "1",
    }
    if site.ENABLE_USER_SITE:
        variables["PYTHONUSERBASE"] = site.getuserbase()  # HOME changes, and its .pth files must still run
    return variables | {name: os.environ[name] for name in inherited if name in os.environ}


def import_path() -> list[str]:
    """The caller's `sys.path` and PYTHONPATH, less the entry that Python adds for where it was started."""
    entries = [Path(entry).absolute() for entry in sys.path if entry]
    if (implicit := _implicit_entry()) in entries:
        entries.remove(implicit)  # once only: a second mention was somebody's choice
    entries += [Path(entry).absolute() for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep) if entry]
    return list(dict.fromkeys(str(entry) for entry in entries if os.access(entry, os.R_OK)))


def _implicit_entry() -> Path | None:
    main = sys.modules["__main__"]
    script = getattr(main, "__file__", None)
    if sys.flags.safe_path or script is None:
        return None
    run_as_module = main.__spec__ is not None and main.__spec__.name != "__main__"
    return Path.cwd() if run_as_module else Path(script).resolve().parent


def own_packages() -> list[Path]:
    return [Path(aegis.errors.__file__).parent, Path(aegis_prover.__file__).parent, Path(__file__).parents[1]]


def packages_behind_hooks() -> list[Path]:
    """The sources of setuptools' editable installs, which a finder maps by name."""
    finders = [module for name, module in sys.modules.copy().items() if name.startswith("__editable___")]
    stems = [stem for finder in finders for stem in getattr(finder, "MAPPING", {}).values()]
    candidates = [Path(stem + suffix) for stem in stems for suffix in ("", *all_suffixes())]
    return [candidate for candidate in candidates if os.access(candidate, os.R_OK)]
