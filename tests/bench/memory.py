"""What the memory events cost the target and others, beside bpftrace, heaptrack and memray.

Each workload times itself with its CPU clock, which includes traps and BPF programs."""

import collections
import contextlib
import re
import signal
import statistics
import subprocess
from pathlib import Path

import measure
from harness import CACHE, WORKLOADS, build, release

ALLOCATIONS = 100_000
LIBC = "/usr/lib/x86_64-linux-gnu/libc.so.6"
PAIRING = f"""
uprobe:{LIBC}:malloc {{ @size[tid] = arg0; @stack[tid] = ustack; }}
uretprobe:{LIBC}:malloc /@size[tid]/ {{
  @bytes[retval] = @size[tid]; @owner[retval] = @stack[tid]; delete(@size[tid]); }}
uprobe:{LIBC}:free /@bytes[arg0]/ {{ delete(@bytes[arg0]); delete(@owner[arg0]); }}"""
HEAP = ["-e", "heap"]


def run_once(command, tool=None):
    """The number that the workload prints, and the time of the tool's BPF programs."""
    workload = measure.start(*command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    while (line := workload.stdout.readline()) != "ready\n":
        assert line, command
    with measure.attached(tool, workload.pid) if tool else contextlib.nullcontext() as profiler:
        release(workload)
        result = float(workload.stdout.readline()), measure.bpf_ns(profiler.pid) if tool else 0
    workload.communicate("\n")
    return result


def in_turns(rounds, cases):
    """The results for each case. The cases take turns, so drift in speed affects them alike."""
    results = collections.defaultdict(list)
    for _ in range(rounds):
        for name, case in cases.items():
            results[name].append(run_once(*case))
    return results


def python_slowdown(options):
    job = [WORKLOADS / "python_parse.py", 2]
    tools = {
        "nothing": None,
        "rss": measure.with_tracer("-e", "rss"),
        "vmem": measure.with_tracer("-e", "vmem"),
        "heap": measure.with_tracer(*HEAP),
        "heap, allocations only": measure.with_tracer(*HEAP, "--heap-allocs-only"),
    }
    cases = {name: ([options.python, *job], tool) for name, tool in tools.items()}
    cases["heaptrack"] = (["heaptrack", "-o", "heaptrack", options.python, *job],)
    # memray is a module, so it needs the interpreter that it was installed for.
    peer = CACHE / "memray/bin/python"
    cases["nothing, memray's Python"] = ([peer, *job],)
    cases["memray"] = ([peer, "-m", "memray", "run", "-q", "-f", "-o", "memray.bin", *job],)
    results = in_turns(options.rounds, cases)
    time = {name: statistics.median(run[0] for run in runs) for name, runs in results.items()}
    in_bpf = {name: statistics.median(run[1] for run in runs) for name, runs in results.items()}
    base = {
        name: time["nothing, memray's Python" if "memray" in name else "nothing"] for name in time
    }
    print(f"Parsing the standard library twice, median of {options.rounds}")
    measure.table(
        ["", "CPU s", "lowest", "highest", "slowdown", "BPF time"],
        [
            [
                name,
                *(f"{value / 1e9:.2f}" for value in (time[name], min(runs)[0], max(runs)[0])),
                f"{time[name] / base[name] - 1:.1%}",
                f"{in_bpf[name] / base[name]:.2%}" if in_bpf[name] else "-",
            ]
            for name, runs in results.items()
        ],
    )
    # Identical runs differ by more than the limit, so the verdict is on what the kernel timed.
    return [
        measure.verdict(
            f"{event}, BPF time in the program's", 100 * in_bpf[event] / base[event], 5, "%"
        )
        for event in ("rss", "vmem")
    ]


def allocation_cost(options):
    job = [build("memory_cost.c"), "allocate", ALLOCATIONS]
    cases = {
        "nothing": (job,),
        "tracer": (job, measure.with_tracer(*HEAP)),
        "tracer, every allocation": (job, measure.with_tracer(*HEAP, "--heap-sample", 0)),
        "tracer, allocations only": (job, measure.with_tracer(*HEAP, "--heap-allocs-only")),
        "bpftrace": (job, measure.with_bpftrace(PAIRING)),
        "heaptrack": (["heaptrack", "-o", "heaptrack", *job],),
    }
    results = in_turns(options.rounds, cases)
    cost = {
        name: statistics.median(run[0] for run in runs) / 1000 for name, runs in results.items()
    }
    print(f"CPU time of one malloc and free, median of {options.rounds}")
    measure.table(["", "us"], [[name, f"{value:.2f}"] for name, value in cost.items()])
    return [
        measure.verdict(f"{name}, against bpftrace", cost[name], cost["bpftrace"] * share, " us")
        for name, share in [
            ("tracer", 1),
            ("tracer, every allocation", 1),
            ("tracer, allocations only", 0.5),
        ]
    ]


def bystander_cost(options):
    """The tracer's target is an idle process, and the workload is not traced."""
    idle = measure.start("sleep", "infinity")

    def beside(event):
        return lambda _: measure.with_tracer("-e", event)(idle.pid)

    rows = []
    for what, kind, event, count in [
        ("a system call", "call", "vmem", 3_000_000),
        ("an mmap and munmap", "map", "vmem", 300_000),
        ("a page fault", "fault", "rss", 500_000),
    ]:
        job = [build("memory_cost.c"), kind, count]
        cases = {
            "alone": (job,),
            "beside": (job, beside(event)),
            "traced": (job, measure.with_tracer("-e", event)),
        }
        lowest = [min(runs)[0] for runs in in_turns(options.rounds, cases).values()]
        rows.append(
            [
                what,
                event,
                f"{lowest[0]:.0f}",
                *(f"{value - lowest[0]:+.0f}" for value in lowest[1:]),
            ]
        )
    idle.kill()
    idle.wait()
    print(f"What the hooks add, in ns, lowest of {options.rounds}")
    measure.table(["", "with", "untraced", "in another process", "in the target"], rows)


def own_memory(kind, count, *flags):
    workload = measure.start(
        build("memory_cost.c"), kind, count, stdin=subprocess.PIPE, stdout=subprocess.PIPE
    )
    workload.stdout.readline()
    with measure.attached(measure.with_tracer(*flags), workload.pid) as profiler:
        release(workload)
        workload.stdout.readline()
        status = Path(f"/proc/{profiler.pid}/status").read_text()
        own = int(re.search(r"RssAnon:\s+(\d+)", status)[1]) * 1024
        total = (own + measure.map_bytes(profiler.pid)) / 2**20
    workload.send_signal(signal.SIGKILL)
    workload.communicate()
    return total


def memory_is_flat():
    return [
        measure.verdict(
            f"{flags[1]}, MiB after ten times the calls, against 1 more than after {count:,}",
            own_memory(kind, 10 * count, *flags),
            own_memory(kind, count, *flags) + 1,
        )
        for kind, count, flags in [
            ("map", 100_000, ["-e", "vmem"]),
            ("fault", 200_000, ["-e", "rss"]),
            ("allocate", 100_000, [*HEAP, "--heap-sample", 0]),
        ]
    ]


def run(options):
    verdicts = python_slowdown(options) + allocation_cost(options)
    bystander_cost(options)
    return all(verdicts + memory_is_flat())
