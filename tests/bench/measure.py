"""What a running profiler costs: its own CPU time, its BPF programs' run time, and memory."""

import contextlib
import ctypes
import os
import re
import signal
import struct
import subprocess
import time
from pathlib import Path

from harness import TRACER, Attached, end_children

LIBC = ctypes.CDLL(None, use_errno=True)
PATIENCE_SECONDS = 120


@contextlib.contextmanager
def bpf_statistics():
    """The kernel times BPF programs meanwhile, which adds to what each run costs."""
    system_call, command = 321, 32  # bpf(BPF_ENABLE_STATS)
    descriptor = LIBC.syscall(system_call, command, struct.pack("I", 0), 4)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), "cannot enable BPF statistics; run with sudo")
    yield
    os.close(descriptor)


def cpu_ns(pid):
    """Of all the process's threads."""
    clock = ctypes.c_int()
    LIBC.clock_getcpuclockid(pid, ctypes.byref(clock))
    now = (ctypes.c_long * 2)()
    if LIBC.clock_gettime(clock, now):
        raise OSError(ctypes.get_errno(), f"process {pid} has ended")
    return now[0] * 10**9 + now[1]


def _descriptors(pid, kind):
    texts = []
    for path in Path(f"/proc/{pid}/fdinfo").iterdir():
        with contextlib.suppress(FileNotFoundError):  # closed meanwhile
            texts.append(path.read_text())
    fields = (dict(re.findall(r"(\w+):\s+(\S+)", text)) for text in texts)
    return {entry[f"{kind}_id"]: entry for entry in fields if f"{kind}_type" in entry}.values()


def bpf_ns(pid):
    programs = _descriptors(pid, "prog")
    linked = {link["prog_id"] for link in _descriptors(pid, "link")}
    assert linked <= {program["prog_id"] for program in programs}, "a program would be left out"
    return sum(int(program["run_time_ns"]) for program in programs)


def map_bytes(pid):
    return sum(int(entry["memlock"]) for entry in _descriptors(pid, "map"))


def peak_mebibytes(pid):
    """With its BPF maps."""
    peak = re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())
    return (int(peak[1]) * 1024 + map_bytes(pid)) / 2**20


def start(*command, **options):
    options = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, **options}
    return subprocess.Popen([str(word) for word in command], text=True, **options)


def finish(process):
    """Waits for it. Returns its CPU time in nanoseconds and its peak resident bytes."""
    # The peak that wait4() gives would be this process's, which exec does not reset.
    peak, deadline = 0, time.monotonic() + PATIENCE_SECONDS
    while found := re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text()):
        peak = int(found[1]) * 1024
        time.sleep(0.001)
        if time.monotonic() > deadline:
            process.kill()
            raise TimeoutError(f"{process.args[0]} did not end within {PATIENCE_SECONDS} s")
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    return int((usage.ru_utime + usage.ru_stime) * 1e9), peak


def seconds_to_attach(pid):
    """Afterwards it ends every process that the harness has started, the target included."""
    started = time.monotonic()
    attached = Attached("-p", pid, "-o", "out.pb.gz")
    seconds = time.monotonic() - started
    attached.finish(signal.SIGINT)
    end_children()
    return seconds


def with_tracer(*flags):
    return lambda pid: (
        [TRACER, "-p", pid, "--max-overhead", "100%", "-o", "out.pb.gz", *flags],
        "tracer: attached",
    )


def with_bpftrace(script):
    # Its own message comes before it has attached; a timer fires after.
    script += ' interval:ms:200 /!@said/ { @said = 1; printf("ready\\n"); }'
    return lambda pid: (["bpftrace", "-B", "none", "-p", pid, "-e", script], "ready")


@contextlib.contextmanager
def attached(tool, pid):
    """`tool` takes a pid, and returns a command and the start of the line that says it is ready."""
    command, ready = tool(pid)
    profiler = start(*command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    said = ""
    while not (line := profiler.stdout.readline()).startswith(ready):
        assert line, said
        said += line
    yield profiler
    profiler.send_signal(signal.SIGINT)
    profiler.said = said + profiler.communicate()[0]


def quarters(values):
    return [values[i * len(values) // 4:(i + 1) * len(values) // 4] for i in range(4)]


def table(headings, rows):
    rows = [headings, *([str(cell) for cell in row] for row in rows)]
    widths = [max(len(row[column]) for row in rows) for column in range(len(headings))]
    for row in rows:
        print("  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]))
    print()


def verdict(what, value, limit, unit=""):
    word = "met   " if value <= limit else "MISSED"
    print(f"{word} {what}: {value:.3g}{unit}, limit {limit:.3g}{unit}")
    return value <= limit
