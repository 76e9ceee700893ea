"""contain.py IMAGE FOLDER COMMAND...: under `unshare`, runs the command with an overlay of the
image for its root, and nothing of the host's files."""

import ctypes
import os
import sys

PIVOT_ROOT, MNT_DETACH = 155, 2
libc = ctypes.CDLL(None, use_errno=True)


def check(result):
    if result:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


image, folder, *command = sys.argv[1:]
for name in ("upper", "work", "root"):
    os.makedirs(f"{folder}/{name}")
layers = f"lowerdir={image},upperdir={folder}/upper,workdir={folder}/work"
check(libc.mount(b"overlay", f"{folder}/root".encode(), b"overlay", 0, layers.encode()))
os.chdir(f"{folder}/root")
os.mkdir("proc")
check(libc.mount(b"proc", b"proc", b"proc", 0, None))
check(libc.syscall(PIVOT_ROOT, b".", b"."))
check(libc.umount2(b".", MNT_DETACH))
os.chdir("/")
os.execv(command[0], command)
