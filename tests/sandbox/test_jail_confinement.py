"""What a worker can see and touch."""

import os
import socket
import sys
import types
from pathlib import Path

import pytest

from sandbox.jail_driver import LIMITS, MECHANISMS, ask, ask_once, start


@pytest.fixture(scope="module", params=MECHANISMS)
def mechanism(request):
    return request.param


@pytest.fixture(scope="module")
def server(mechanism):
    with start(mechanism) as server:
        yield server


def write(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text("VALUE = 7")


def readable(server, root, names):
    return [name for name in names if ask_once(server, f"Path('{root / name}').read_text()") == "VALUE = 7"]


def test_reports_its_mechanism(server, mechanism):
    assert server.isolation == mechanism


def test_a_loopback_listener_is_unreachable(server):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        connect = f"socket.create_connection({listener.getsockname()}).close()"
        with start("none") as unisolated:
            assert ask_once(unisolated, connect) is None
        assert ask_once(server, connect) in ("PermissionError", "ConnectionRefusedError", "OSError")
    assert ask_once(server, "os.readlink('/proc/self/ns/net')") != str(Path("/proc/self/ns/net").readlink())


def test_a_file_of_the_host_is_invisible(server, tmp_path):
    write(tmp_path, "secret")
    assert ask_once(server, f"os.stat('{tmp_path}/secret')") == "FileNotFoundError"


def test_only_listed_variables_get_in(mechanism, monkeypatch):
    monkeypatch.setenv("JAIL_TEST_TOKEN", "secret")
    monkeypatch.setenv("OPENBLAS_CORETYPE", "Haswell")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3")
    with start(mechanism) as server:
        variables = ask_once(server, "dict(os.environ)")
    assert not {"JAIL_TEST_TOKEN", "CUDA_VISIBLE_DEVICES"} & variables.keys()
    assert (variables["OPENBLAS_CORETYPE"], variables["OMP_NUM_THREADS"]) == ("Haswell", "1")


@pytest.mark.parametrize("path", ["/", "/usr/lib", sys.prefix, __file__, "/proc/sys", "/dev"])
def test_the_view_is_mounted_read_only(server, path):
    assert ask_once(server, f"os.statvfs('{path}').f_flag & os.ST_RDONLY") == os.ST_RDONLY


def test_devices_take_writes_but_the_worker_could_not_change_their_mode(server):
    assert ask_once(server, "Path('/dev/null').write_text('gone')") == 4
    assert ask_once(server, "os.getuid() != 0 or os.statvfs('/dev/null').f_flag & os.ST_RDONLY")


def test_a_shown_package_cannot_be_changed(mechanism, tmp_path, monkeypatch):
    write(tmp_path, "package/__init__.py")
    monkeypatch.syspath_prepend(tmp_path)
    with start(mechanism) as server:
        for name in ("package/__init__.py", "package/new.py", "new.py"):
            assert ask_once(server, f"open('{tmp_path / name}', 'w')") in ("OSError", "PermissionError")
    assert (tmp_path / "package/__init__.py").read_text() == "VALUE = 7"


def test_a_worker_has_no_capabilities(server):
    status = dict(line.split(":", 1) for line in ask_once(server, "open('/proc/self/status').readlines()"))
    assert [int(status[name], 16) for name in ("CapPrm", "CapEff", "CapBnd", "NoNewPrivs")] == [0, 0, 0, 1]


def test_a_path_entry_shows_only_what_imports(mechanism, tmp_path, monkeypatch):
    public = ["module.py", "package/__init__.py", "package/table.json", "space/inner.py", "x-1.dist-info/METADATA"]
    private = [".env", ".ssh/key.py", "notes.txt", "space/notes.txt", "package/.env", "package/.git/config"]
    write(tmp_path, *public, *private)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", ".")
    with start(mechanism) as server:
        assert readable(server, tmp_path, public + private) == public
        assert ask_once(server, "import module, package, space.inner\nspace.inner.VALUE") == 7


def test_a_path_entry_behind_a_link_imports(mechanism, tmp_path, monkeypatch):
    write(tmp_path, "real/module.py")
    (tmp_path / "link").symlink_to("real")
    monkeypatch.syspath_prepend(tmp_path / "link")
    with start(mechanism) as server:
        assert ask_once(server, "import module\nmodule.VALUE") == 7


def test_the_folder_of_the_callers_script_is_not_shown(mechanism, tmp_path, monkeypatch):
    write(tmp_path, "script.py")
    main = types.ModuleType("__main__")
    main.__file__ = str(tmp_path / "script.py")
    monkeypatch.setitem(sys.modules, "__main__", main)
    monkeypatch.syspath_prepend(tmp_path)
    with start(mechanism) as server:
        assert readable(server, tmp_path, ["script.py"]) == []


def test_the_sources_of_an_editable_finder_are_shown(mechanism, tmp_path, monkeypatch):
    names = ["package/__init__.py", "module.py", "setup.py"]
    write(tmp_path, *names)
    finder = types.SimpleNamespace(MAPPING={name: str(tmp_path / name) for name in ("package", "module")})
    monkeypatch.setitem(sys.modules, "__editable___project_1_0_finder", finder)
    with start(mechanism) as server:
        assert readable(server, tmp_path, names) == ["package/__init__.py", "module.py"]


def test_hidden_folders_stay_invisible_inside_a_shown_package(mechanism, tmp_path, monkeypatch):
    names = ["package/__init__.py", "package/home/key", "home/key.py"]
    write(tmp_path, *names)
    monkeypatch.syspath_prepend(tmp_path)
    with start(mechanism, hidden=[tmp_path / name for name in ("package/home", "package/later", "home")]) as server:
        assert server.isolation == mechanism
        write(tmp_path, "package/later/key")
        assert readable(server, tmp_path, [*names, "package/later/key"]) == ["package/__init__.py"]


@pytest.mark.parametrize("folder", ["package", "package/keys"])
def test_a_hidden_file_stays_invisible_in_a_shown_folder_once_it_is_replaced(mechanism, tmp_path, monkeypatch, folder):
    shown, key = ["package/__init__.py", f"{folder}/data.txt", f"{folder}/deep/data.txt"], f"{folder}/key.pem"
    write(tmp_path, *shown, key, f"{folder}/.env")
    for link, target in (("data", "data.txt"), ("current", "key.pem")):
        (tmp_path / folder / link).symlink_to(target)
    names = [*shown, key, *(f"{folder}/{name}" for name in ("data", "current", ".env"))]
    monkeypatch.syspath_prepend(tmp_path)
    with start(mechanism, hidden=[tmp_path / folder / "current"]) as server:
        assert readable(server, tmp_path, names) == [*shown, f"{folder}/data"]
        write(tmp_path, "new.pem")
        (tmp_path / "new.pem").replace(tmp_path / key)
        assert readable(server, tmp_path, names) == [*shown, f"{folder}/data"]


def test_scratch_folders_are_apart(server):
    theirs = ask_once(server, "(scratch / 'note').write_text('mine')\nscratch", scratch="theirs")
    for attempt in (f"open('{theirs}/note')", f"open('{theirs}/new', 'w')", "os.listdir(scratch.parent)"):
        assert ask_once(server, attempt, scratch="ours") == "PermissionError"


def test_scratch_is_capped(server):
    fill = "os.posix_fallocate(os.open('big', os.O_CREAT | os.O_WRONLY), 0, 2**30 + 1)"
    assert ask_once(server, fill) == "OSError"


def test_a_worker_cannot_reach_the_zygote_or_a_sibling(server):
    sibling = server.spawn(LIMITS, "sibling")
    for pid in ask(sibling, "os.getpid(), os.getppid()"):
        assert ask_once(server, f"os.kill({pid}, 0)") == "PermissionError"
        assert ask_once(server, f"open('/proc/{pid}/mem', 'rb')") == "PermissionError"
    sibling.stop()


def test_a_gpu_worker_has_what_cuda_and_triton_use(mechanism, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3")
    with start(mechanism, gpu=True) as server:
        worker = server.spawn(LIMITS, "gpu")
        assert ask(worker, "os.environ['CUDA_VISIBLE_DEVICES']") == "3"
        assert ask(worker, "Path('/dev/shm/segment').write_text('cuda')") == 4
        assert ask(worker, "Path(f'/proc/self/task/{os.getpid()}/comm').write_text('cuda')") == 4
        assert ask(worker, "[os.statvfs(p).f_flag & os.ST_RDONLY for p in ('/sys/bus', '/proc/sys')]") == [1, 1]
        assert "libc.so" in ask(worker, "subprocess.check_output(['/sbin/ldconfig', '-p'], text=True)")
        ask(worker, "Path('stub.c').write_text('#include <stdlib.h>\\nint answer(void) { return 42; }')")
        assert ask(worker, "subprocess.call(['gcc', '-shared', '-fPIC', 'stub.c', '-o', 'stub.so'])") == 0
        assert ask(worker, "ctypes.CDLL('./stub.so').answer()") == 42
        worker.stop()
