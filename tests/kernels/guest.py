"""Runs a shell script under one of Debian's kernels, in QEMU, from an initramfs."""

import shutil
import stat
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from containers import install
from harness import CACHE, Profile, require, unavailable

# Unless it is told to trust the TSC, the kernel takes a clock that is slow to emulate.
BOOT_OPTIONS = "console=ttyS0 quiet panic=-1 oops=panic mitigations=off maxcpus=1 tsc=reliable"

TWO_CPUS = ["-smp", "2"]
# Its clock counts instructions and skips idle time, so a busy host costs it no tick. It is
# slower, and does not get far with two CPUs.
STEADY_CLOCK = ["-smp", "1", "-icount", "shift=1,sleep=off"]

INIT = """#!/bin/busybox sh
# A container cannot pivot away from the initramfs itself, but from a second mount of it.
if [ -z "$1" ]; then
    /bin/busybox --install -s /bin
    mount --bind / /tmp && cd /tmp && mount --move . / && exec chroot . /init again
fi
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs devtmpfs /dev
# The second CPU starts only now: QEMU can miss that one CPU patches code that the other runs,
# which hangs a boot.
second=/sys/devices/system/cpu/cpu1
[ ! -e $second ] || echo 1 >$second/online || poweroff -f
# A guest that has systemd gets it as process 1.
[ ! -e /lib/systemd/systemd ] || exec /lib/systemd/systemd --unit=script.service
exec sh /main
"""

MAIN = """
export PATH=/bin:/usr/bin
cd /out
sh /script >/out/.log 2>&1
echo $? >/out/.status
dmesg >/out/.dmesg
stty -F /dev/ttyS1 raw
tar -cf - . >/dev/ttyS1
stty -F /dev/ttyS1 raw
poweroff -f
"""

SCRIPT_UNIT = """
[Unit]
DefaultDependencies=no
[Service]
ExecStart=/bin/sh /main
StandardOutput=null
"""


@dataclass
class GuestRun:
    status: int
    log: str
    files: Path


STEP = """
uname -r >release
step() { name=$1; shift; "$@" >$name.out 2>$name.err </dev/null; echo $? >$name.status; }
"""


def kernel_image(series):
    kernel = CACHE / f"kernels/vmlinuz-{series}"
    if not kernel.exists():
        unavailable(f"there is no Linux {series} image; tests/setup.sh fetches Debian's")
    for program in ("qemu-system-x86_64", "busybox", "cpio"):
        require(program)
    return kernel


def preemption(kernel):
    """The newest kernel preempts wherever it can, which brings out races in the programs."""
    return "preempt=full" if kernel.name.endswith("7.3") else ""


def messages_of(results, step, status=0):
    messages = (results / f"{step}.err").read_text()
    assert int((results / f"{step}.status").read_text()) == status, messages
    return messages


def profile_of(results, step):
    return Profile(results / f"{step}.pb.gz", messages_of(results, step))


def pack(root, archive):
    names = "\n".join(str(path.relative_to(root)) for path in sorted(root.rglob("*")))
    with open(archive, "wb") as out:
        subprocess.run(
            ["cpio", "--quiet", "-o", "-H", "newc"],
            input=names.encode(),
            stdout=out,
            cwd=root,
            check=True,
        )


def deadline(seconds):
    """Unlike subprocess's time-out, this lets the error show the console of a guest that hangs."""
    return ["timeout", "--foreground", str(seconds)]


def run(kernel, script, files, output, machine=TWO_CPUS, timeout=900, tries=2):
    """`files` maps paths in the guest to paths here. What the script leaves in its working
    folder is copied to `output`."""
    with tempfile.TemporaryDirectory() as scratch:
        scratch = Path(scratch)
        root = scratch / "root"
        for folder in ("proc", "sys", "dev", "out", "tmp"):
            (root / folder).mkdir(parents=True)
        install(root, shutil.which("busybox"), "/bin/busybox")
        for destination, source in files.items():
            install(root, source, destination)
        (root / "script").write_text(STEP + script)
        (root / "main").write_text(MAIN)
        if (root / "lib/systemd/systemd").exists():
            (root / "etc/systemd/system/script.service").write_text(SCRIPT_UNIT)
            (root / "etc/os-release").touch()
        (root / "init").write_text(INIT)
        (root / "init").chmod(stat.S_IRWXU)
        root.chmod(0o755)
        pack(root, scratch / "initramfs")
        console = subprocess.run(
            [
                *deadline(timeout),
                # A CPU that waits for a core leaves the other spinning, and its clock runs on.
                *["nice", "-n", "-5"] * (machine == TWO_CPUS),
                "qemu-system-x86_64",
                "-accel",
                "tcg",
                "-cpu",
                # ERMS and FSRM invite copies by `rep movsb`, which QEMU does a byte at a time.
                "max,-erms,-fsrm",
                *machine,
                "-m",
                "2048",
                "-nic",
                "none",
                "-display",
                "none",
                "-monitor",
                "none",
                "-no-reboot",
                "-serial",
                "stdio",
                "-serial",
                f"file:{scratch / 'out.tar'}",
                "-kernel",
                kernel,
                "-initrd",
                scratch / "initramfs",
                "-append",
                f"{BOOT_OPTIONS} {preemption(kernel)}",
            ],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
        )
        output = Path(output)
        output.mkdir(parents=True, exist_ok=True)
        subprocess.run(["tar", "-xf", scratch / "out.tar", "-C", output], capture_output=True)
        # QEMU ran its stale translation of code that the kernel had patched, so the run is void.
        if "Oops: int3" in console.stdout and tries > 1:
            return run(kernel, script, files, output, machine, timeout, tries - 1)
        if not (output / ".status").exists():
            raise RuntimeError(f"the guest did not finish:\n{console.stdout}{console.stderr}")
        return GuestRun(
            int((output / ".status").read_text()),
            (output / ".log").read_text(errors="replace"),
            output,
        )
