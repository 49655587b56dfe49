"""Usage: enter.py PID COMMAND...

Runs a command in a process's namespaces, with its capabilities there. Only new releases of nsenter can keep those for a
user who is not root, and sshd must not be root where there is one user.
"""

import ctypes
import os
import sys

libc = ctypes.CDLL(None, use_errno=True)
PR_CAP_AMBIENT, RAISE, VERSION_3 = 47, 2, 0x20080522
NET_ADMIN, NET_RAW, SYS_ADMIN = 12, 13, 21
WANTED = sum(1 << capability for capability in (NET_ADMIN, NET_RAW, SYS_ADMIN))


def check(result):
    if result:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


for namespace in [os.open(f"/proc/{sys.argv[1]}/ns/{kind}", os.O_RDONLY) for kind in ("user", "net", "mnt")]:
    check(libc.setns(namespace, 0))
check(libc.capset((ctypes.c_uint32 * 2)(VERSION_3, 0), (ctypes.c_uint32 * 6)(WANTED, WANTED, WANTED)))
for capability in (NET_ADMIN, NET_RAW, SYS_ADMIN):
    check(libc.prctl(PR_CAP_AMBIENT, RAISE, capability, 0, 0))
os.execvp(sys.argv[2], sys.argv[2:])
