"""Pipes a large log through `aegis nccl`, and gives its speed and its peak memory.

    python benchmarks/nccl_logs.py [--mib 2048]

The log alternates training output and NCCL's line for each collective. The one job's setup that it holds comes last.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

SETUP = Path(__file__).parent.parent / "tests/fleet/logs/job-04.log"
NOISE = (
    b"[default0]: step 1200 | loss 2.3141 | lr 3.0e-4 | 41230 tokens/s\n"
    b"birch-1:20673:20673 [0] NCCL INFO AllReduce: opCount 4b0 sendbuff 0x7f00 recvbuff 0x7f00 count 1048576\n"
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mib", type=int, default=2048)
    mib, block = parser.parse_args().mib, NOISE * (2**20 // len(NOISE))
    with tempfile.TemporaryDirectory() as home:
        command, env = [sys.executable, "-m", "aegis_cli", "nccl", "--json", "-"], os.environ | {"AEGIS_HOME": home}
        child = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=env)
        with child.stdin as log:
            for _ in range(mib):
                log.write(block)
            log.write(SETUP.read_bytes())
        transport, usage = json.load(child.stdout)["transport"], os.wait4(child.pid, 0)[2]
    seconds = usage.ru_utime + usage.ru_stime
    print(f"{mib} MiB in {seconds:.1f} CPU seconds, with a peak of {usage.ru_maxrss >> 10} MiB: {transport}")
    sys.exit(transport != "mixed")


if __name__ == "__main__":
    main()
