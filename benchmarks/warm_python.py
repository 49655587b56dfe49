"""A `python SCRIPT` that starts with torch already imported.

A search makes some two hundred runs, and most of a short run is its imports. Each run is still a process of its own,
with its own CUDA context. It is forked from a server that has never touched the GPU, and has that server's environment.
"""

import importlib
import json
import multiprocessing
import os
import runpy
import socket
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

CLIENT = """#!{python} -IS
import json, os, socket, sys
server = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
server.connect({address!r})
socket.send_fds(server, [json.dumps([os.getcwd(), sys.argv[1:]]).encode()], [1])
sys.exit(int(server.recv(16)))
"""
MAX_REQUEST_BYTES = 2**16


def _run(folder: str, arguments: list[str], output: int) -> None:
    os.chdir(folder)
    os.dup2(output, 1)
    os.dup2(output, 2)
    sys.argv = arguments
    runpy.run_path(arguments[0], run_name="__main__")


def _serve(listener: socket.socket, modules: Sequence[str]) -> None:
    os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] = "1"  # The usual check starts CUDA, which no fork could then use.
    for module in modules:
        importlib.import_module(module)
    while True:
        with listener.accept()[0] as client:
            request, (output,), _, _ = socket.recv_fds(client, MAX_REQUEST_BYTES, 1)
            run = multiprocessing.get_context("fork").Process(target=_run, args=(*json.loads(request), output))
            run.start()
            run.join()
            os.close(output)
            client.send(b"%d" % run.exitcode)


@contextmanager
def warm_python(*modules: str) -> Iterator[str]:
    """Yields a folder for the front of PATH."""
    with tempfile.TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
        listener.bind(address := f"{folder}/socket")
        listener.listen()
        (client := Path(folder, "python")).write_text(CLIENT.format(python=sys.executable, address=address))
        client.chmod(0o700)
        server = multiprocessing.get_context("fork").Process(target=_serve, args=(listener, modules))
        server.start()
        listener.close()  # So that a run is refused, and does not wait, if the server has died.
        try:
            yield folder
        finally:
            server.kill()
            server.join()
