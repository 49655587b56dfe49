"""The system calls that the standard library lacks."""

import ctypes
import itertools
import os
import signal
from contextlib import suppress
from pathlib import Path

CLONE_NEWNS = 0x00020000
CLONE_NEWUTS = 0x04000000
CLONE_NEWIPC = 0x08000000
CLONE_NEWUSER = 0x10000000
CLONE_NEWPID = 0x20000000
CLONE_NEWNET = 0x40000000

MS_NOSUID = 0x2
MS_NODEV = 0x4
MS_NOEXEC = 0x8
MS_BIND = 0x1000
MS_REC = 0x4000
MS_PRIVATE = 0x40000

_MNT_DETACH = 2
_AT_FDCWD = -100
_AT_RECURSIVE = 0x8000
_MOUNT_ATTR_RDONLY = 0x1
_MOUNT_ATTR_NOSUID = 0x2
_MOUNT_ATTR_NODEV = 0x4
_SYS_MOUNT_SETATTR = 442
_SYS_KEYCTL = {"x86_64": 250, "aarch64": 219}
_KEYCTL_JOIN_SESSION_KEYRING = 1
_CAPABILITY_VERSION_3 = 0x20080522

_PR_SET_PDEATHSIG = 1
_PR_SET_DUMPABLE = 4
_PR_CAPBSET_READ = 23
_PR_CAPBSET_DROP = 24
_PR_SET_NO_NEW_PRIVS = 38

_libc = ctypes.CDLL(None, use_errno=True)

Argument = int | bytes | None


def _call(function: str, *arguments: Argument, what: str) -> int:
    # Variadic functions read whole registers, and ctypes would pass an int as half of one.
    widened = [ctypes.c_long(argument) if isinstance(argument, int) else argument for argument in arguments]
    result: int = getattr(_libc, function)(*widened)
    if result < 0:
        number = ctypes.get_errno()
        raise OSError(number, f"{what}: {os.strerror(number)}")
    return result


def syscall(number: int, *arguments: Argument, what: str) -> int:
    return _call("syscall", number, *arguments, what=what)


def _prctl(option: int, value: int) -> None:
    _call("prctl", option, value, 0, 0, 0, what=f"prctl {option}")


def unshare(flags: int) -> None:
    """Enter new namespaces, keeping the same user and group."""
    uid, gid = os.geteuid(), os.getegid()
    _call("unshare", flags, what="creating namespaces")
    if flags & CLONE_NEWUSER:
        Path("/proc/self/setgroups").write_text("deny")
        Path("/proc/self/uid_map").write_text(f"{uid} {uid} 1")
        Path("/proc/self/gid_map").write_text(f"{gid} {gid} 1")


def mount(source: Path | str, target: Path, flags: int, kind: str = "", options: str = "") -> None:
    _call("mount", os.fsencode(source), bytes(target), kind.encode(), flags, options.encode(), what=f"mount {target}")


def make_read_only(target: Path, *, recursive: bool, devices: bool = False) -> None:
    """With `devices`, device nodes still read and write, but their owner can no longer change their mode."""
    wanted = _MOUNT_ATTR_RDONLY | _MOUNT_ATTR_NOSUID | (0 if devices else _MOUNT_ATTR_NODEV)
    attributes = bytes((ctypes.c_uint64 * 4)(wanted))
    flags = _AT_RECURSIVE if recursive else 0
    what = f"making {target} read-only"
    syscall(_SYS_MOUNT_SETATTR, _AT_FDCWD, bytes(target), flags, attributes, len(attributes), what=what)


def pivot_root(new: Path, old: Path) -> None:
    _call("pivot_root", bytes(new), bytes(old), what="pivot_root")


def detach(target: Path) -> None:
    _call("umount2", bytes(target), _MNT_DETACH, what=f"unmount {target}")


def drop_capabilities() -> None:
    """For good: with the bounding set empty, not even root regains any by running a program."""
    for capability in itertools.count():
        try:
            _prctl(_PR_CAPBSET_READ, capability)
        except OSError:
            break  # past the last one that this kernel knows
        _prctl(_PR_CAPBSET_DROP, capability)
    header, empty_sets = (ctypes.c_uint32 * 2)(_CAPABILITY_VERSION_3), (ctypes.c_uint32 * 6)()
    _call("capset", bytes(header), bytes(empty_sets), what="dropping capabilities")
    forbid_new_privileges()


def forbid_new_privileges() -> None:
    _prctl(_PR_SET_NO_NEW_PRIVS, 1)


def forbid_inspection() -> None:
    """No core dump, and no ptrace or /proc/PID/mem from a process of the same user. Forks inherit it."""
    _prctl(_PR_SET_DUMPABLE, 0)


def die_with_parent() -> None:
    """The kernel watches the parent *thread*, so this suits only the children of single-threaded processes."""
    _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def leave_session_keyring() -> None:
    """The login's keyring can hold tickets and disk keys, and no namespace hides it."""
    if number := _SYS_KEYCTL.get(os.uname().machine):
        with suppress(OSError):  # where keyctl is filtered out, it is for the jail too
            syscall(number, _KEYCTL_JOIN_SESSION_KEYRING, None, what="keyctl")
