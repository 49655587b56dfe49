import os
import subprocess
import sys

from local import free_port


def test_a_command_says_that_it_is_waiting_for_nats(tmp_path):
    address = f"127.0.0.1:{free_port()}"
    env = os.environ | {"AEGIS_HOME": str(tmp_path), "AEGIS_NATS_URL": f"nats://{address}"}
    command = [sys.executable, "-m", "aegis_cli", "log", "list"]
    with subprocess.Popen(command, env=env, stderr=subprocess.PIPE, text=True) as child:
        said = child.stderr.readline()
        child.terminate()
    assert said == f"Waiting for NATS at {address}, which is not available.\n"
