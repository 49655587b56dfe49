"""`make up`: runs everything in the foreground until Ctrl-C."""

import argparse
import fcntl
import os
import shlex
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from local import LocalError, Nats, Postgres, Stack
from local.access import check_free, write_admin_env, write_monitors
from local.host import LOOPBACK
from local.outside import OUTSIDE, granted

# Settings that are no secret, and so may go from the caller to every service.
_PASSED_ON = ("AEGIS_STEP_SECONDS", "AEGIS_WORKER_MEMORY_MIB", "AEGIS_NO_ISOLATION")
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m local", description=__doc__)
    parser.add_argument("folder", type=Path, help="where data, secrets and logs are kept between starts")
    parser.add_argument("--listen", default=f"{LOOPBACK}:7411", help="the gateway's address")
    parser.add_argument("--cockpit", default=f"{LOOPBACK}:7412", help="the web cockpit's address")
    parser.add_argument("--device", choices=("auto", "cpu", "cuda"), default="auto", help="where kernels run")
    parser.add_argument(
        "--allow", nargs="+", action="extend", default=[], choices=OUTSIDE, help="outside services to pass keys on for"
    )
    options = parser.parse_args()
    for number in _STOP_SIGNALS:
        signal.signal(number, _interrupt)
    try:
        options.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with (options.folder / "lock").open("w") as lock, suppress(KeyboardInterrupt):
            try:
                # Two servers on one store would corrupt it.
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                sys.exit(f"Aegis is already running from {options.folder}. Stop it first.")
            check_free(options.listen, "--listen")
            check_free(options.cockpit, "--cockpit")
            _run(options.folder, options.listen, options.cockpit, options.device, granted(options.allow, os.environ))
    except (LocalError, OSError) as error:
        sys.exit(str(error))


def _run(folder: Path, listen: str, cockpit: str, device: str, own_env: dict[str, dict[str, str]]) -> NoReturn:
    print("Starting NATS, PostgreSQL and the services.", flush=True)
    env = {name: os.environ[name] for name in _PASSED_ON if name in os.environ}
    with (
        Nats(folder) as nats,
        Postgres(folder) as postgres,
        Stack(
            folder,
            nats,
            postgres.create_database("aegis"),
            env=env,
            own_env=own_env,
            listen=listen,
            cockpit=cockpit,
            device=device,
        ) as stack,
    ):
        aegis = Path(sys.prefix).resolve() / "bin/aegis"
        print(
            f"Aegis is listening on {stack.server}, with its logs in {stack.folder / 'logs'}. To submit a run:\n\n"
            f"  export AEGIS_TOKEN=$(cat {shlex.quote(str(stack.token_file))})\n"
            f"  {shlex.quote(str(aegis))} check kernels/examples/scale_shift.py --server {stack.server}\n\n"
            f"The cockpit is at http://{cockpit}, and asks for the same token.\n"
            f"Each service's address for /metrics is in {write_monitors(stack)}.\n"
            f"For commands that have no --server, first run: . {shlex.quote(str(write_admin_env(stack, nats)))}\n"
            "Ctrl-C stops everything and keeps the data.",
            flush=True,
        )
        while True:
            for process in (*nats.nodes, postgres.process, *stack.processes):
                process.check()
            time.sleep(0.5)


def _interrupt(*_: object) -> NoReturn:
    # make passes on a signal that this process may have had already, which must not cut the shutdown short.
    for number in _STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    with suppress(OSError):  # The terminal may have hung up.
        os.write(sys.stdout.fileno(), b"Stopping. Unfinished runs go on at the next start.\n")
    raise KeyboardInterrupt


if __name__ == "__main__":
    main()
