"""Starting the fork server. This imports little, so that torch can load while the caller imports the rest."""

import os
from pathlib import Path

from aegis.settings import load_settings
from aegis_sandbox.jail import ForkServer

NVIDIA_CONTROL = Path("/dev/nvidiactl")


def start_server(home: Path, *, want_gpu: bool, allow_unisolated: bool) -> ForkServer:
    gpu = want_gpu and NVIDIA_CONTROL.exists()
    # What names no file may be a mangled key, and hidden paths go on a command line.
    key = load_settings().signing_key_file
    hidden = [home, key] if key and os.path.isfile(key) else [home]  # noqa: PTH113 (`is_file` raises on a long name)
    return ForkServer("aegis_sandbox.worker", hidden=hidden, gpu=gpu, allow_unisolated=allow_unisolated)
