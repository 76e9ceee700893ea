"""Images made from folders, and containers made with unshare, overlayfs and pivot_root."""

import os
import re
import shutil
import subprocess
import sysconfig
import tempfile
from pathlib import Path

from harness import SYSTEM_PYTHON, WORKLOADS, record_started, require_root, start


def libraries(program):
    with open(program, "rb") as file:
        if file.read(4) != b"\x7fELF":
            return []
    listing = subprocess.run(["ldd", program], capture_output=True, text=True).stdout
    return re.findall(r"(/\S+) \(0x", listing)


def install(root, source, destination=None):
    source = Path(source)
    target = root / str(destination or source).lstrip("/")
    target.parent.mkdir(parents=True, exist_ok=True)
    if source.is_dir():
        shutil.copytree(source, target, dirs_exist_ok=True)
        return
    shutil.copy2(source, target)  # Python takes a compiled file only for a source of the same age
    for library in libraries(source):
        if not (root / library.lstrip("/")).exists():
            install(root, library)


def python_files():
    library = Path(sysconfig.get_path("stdlib"))
    folders = ["__pycache__", "lib-dynload", "encodings", "json", "re", "collections"]
    modules = [*library.glob("*.py"), *(library / name for name in folders)]
    return {SYSTEM_PYTHON: SYSTEM_PYTHON, **{path: path for path in modules if path.exists()}}


def make_image(files):
    """`files` maps paths in the image to paths here."""
    image = Path(tempfile.mkdtemp(dir=".")).resolve()
    for destination, source in files.items():
        install(image, source, destination)
    return image


def children_of(pid):
    return [int(word) for word in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


def tree_seconds(pid):
    """By the kernel's accounting, with the children that have ended."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    own = sum(int(ticks) for ticks in fields[11:15]) / os.sysconf("SC_CLK_TCK")
    return own + sum(tree_seconds(child) for child in children_of(pid))


def start_contained(image, *command, own_users=False):
    """Its `host_pid` is that of the container's first process, and `root` its files."""
    require_root()
    users = ["--map-root-user"] * own_users
    folder = Path(tempfile.mkdtemp(dir=".")).resolve()
    workload = start(
        *("unshare", "--mount", "--pid", "--kill-child", *users),
        *(SYSTEM_PYTHON, WORKLOADS / "contain.py", image, folder, *command),
    )
    (workload.host_pid,) = children_of(workload.pid)
    workload.root = Path(f"/proc/{workload.host_pid}/root")
    return workload


def record_contained(workload, *flags, frequency=999):
    return record_started(workload, workload.host_pid, *flags, frequency=frequency)
