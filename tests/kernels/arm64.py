"""Builds for arm64, and runs a shell script under one of Debian's kernels for it, in QEMU."""

import base64
import functools
import hashlib
import os
import subprocess
import tempfile
from pathlib import Path

import guest
from containers import install
from harness import (
    BUILD,
    CACHE,
    ROOT,
    WORKLOADS,
    installed,
    made_once,
    make,
    require,
    sh,
)

MACHINE = ["-M", "virt", "-cpu", "max,pauth-impdef=on,sve=off", "-m", "3072"]
BOOT_OPTIONS = "console=ttyAMA0 quiet panic=-1 oops=panic mitigations=off kpti=off"
UNNEEDED = "share/doc share/man share/locale share/perl share/ri share/nodejs/*/test".split()

# The machine has one serial port, so the results come through the console.
MAIN = """
export PATH=/bin:/usr/bin
cd /out
sh /script >/out/.log 2>&1
echo $? >/out/.status
dmesg >/out/.dmesg
dmesg -n 1
echo RESULTS
tar -czf - . | base64
echo END OF RESULTS
sleep 0.1
poweroff -f
"""


def kernel_image(name):
    require("qemu-system-aarch64")
    return installed(f"kernels/arm64-{name}")


def root(name):
    return installed(f"arm64-{name}/.complete").parent


def tracer():
    """The static build, from `make ARCH=aarch64`."""
    root("libraries")
    folder = os.path.relpath(BUILD / "aarch64", ROOT)
    return made_once(
        BUILD / "aarch64/tracer-static",
        lambda _: make(ROOT, "ARCH=aarch64", f"BUILD={folder}", f"{folder}/tracer-static"),
    )


def build(source, *flags):
    """As harness.build(), with signed return addresses."""

    def compile_as(program):
        compiler = require("clang++" if source.endswith(".cpp") else "clang")
        target = ["--target=aarch64-linux-gnu", f"--sysroot={root('libraries')}", "-fuse-ld=lld"]
        target += ["-Wl,-z,separate-loadable-segments"]
        code = ["-O2", "-fomit-frame-pointer", "-fno-builtin", "-mbranch-protection=standard"]
        others = ["-std=c++17"] * source.endswith(".cpp")
        others += ["-pthread", "-D_GNU_SOURCE", f"-I{ROOT / 'include'}"]
        sh(compiler, *target, *code, *others, WORKLOADS / source, *flags, "-o", program)

    folder = BUILD / "workloads/aarch64" / hashlib.sha1(repr(flags).encode()).hexdigest()[:8]
    return made_once(folder / Path(source).stem, compile_as)


def go_build(version, source):
    go = require("/usr/bin/go") if version == "system" else installed(f"go-{version}/bin/go")
    environment = {"GOARCH": "arm64", "GO111MODULE": "off", "CGO_ENABLED": "0"}
    environment |= {"GOPATH": str(CACHE / "go-path"), "GOCACHE": str(CACHE / "go-build")}
    return made_once(
        BUILD / f"workloads/aarch64/go-{version}" / source.stem,
        lambda program: sh(go, "build", "-ldflags=-s -w", "-o", program, source, env=environment),
    )


@functools.cache
def archive_of(folder):
    skipped = [word for part in UNNEEDED for word in ("-path", f"./usr/{part}", "-prune", "-o")]
    names = sh("find", ".", *skipped, "-print", cwd=folder).encode()
    command = ["cpio", "--quiet", "-o", "-H", "newc"]
    return subprocess.run(command, input=names, cwd=folder, check=True, capture_output=True).stdout


def run(kernel, script, files, output, machine, timeout=900):
    """As guest.run(). files["/"] is a root of Debian's packages."""
    with tempfile.TemporaryDirectory() as scratch:
        own, initramfs = Path(scratch, "root"), Path(scratch, "initramfs")
        for folder in ("proc", "sys", "dev", "out", "tmp"):
            (own / folder).mkdir(parents=True)
        # Debian 13 has these only as links, which no unpacked package brings.
        for name in {"bin", "lib"} - set(os.listdir(files["/"])):
            (own / "usr" / name).mkdir(parents=True)
            (own / name).symlink_to(f"usr/{name}")
        for destination in files.keys() - {"/"}:
            install(own, files[destination], destination)
        (own / "script").write_text(guest.STEP + script)
        (own / "main").write_text(MAIN)
        (own / "init").write_text(guest.INIT.replace("[ ! -e /lib/systemd/systemd ]", "true"))
        (own / "init").chmod(0o700)
        own.chmod(0o755)
        guest.pack(own, initramfs)
        initramfs.write_bytes(archive_of(files["/"]) + initramfs.read_bytes())
        command = ["qemu-system-aarch64", *MACHINE, *machine, "-nic", "none", "-display", "none"]
        command += ["-monitor", "none", "-no-reboot", "-serial", "stdio", "-kernel", kernel]
        command += ["-initrd", initramfs, "-append", BOOT_OPTIONS]
        options = dict(stdin=subprocess.DEVNULL, text=True, errors="replace")
        console = subprocess.run(guest.deadline(timeout) + command, capture_output=True, **options)
    results, has_end, _ = console.stdout.partition("RESULTS\n")[2].partition("END OF")
    assert has_end, f"the guest did not finish:\n{console.stdout}{console.stderr}"
    subprocess.run(["tar", "-xzC", output], input=base64.b64decode(results), capture_output=True)
    log = (output / ".log").read_text(errors="replace")
    return guest.GuestRun(int((output / ".status").read_text()), log, output)
