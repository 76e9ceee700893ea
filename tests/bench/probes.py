"""What a probed call costs the target, beside bpftrace; and what tracer.h costs.

The workload times its own calls with its CPU clock. bpftrace does the same job as the tracer at
the same points: it reads the name, pairs enter with return, and counts and times by name."""

import collections
import contextlib
import ctypes
import re
import statistics
import struct
import subprocess
from pathlib import Path

import measure
from harness import build, sh
from probing import FRAMES

Cost = collections.namedtuple("Cost", "whole in_bpf")

CALLS = 100_000
HEADER_CALLS = 100_000_000

ENTER = """{ $depth = ++@depth[tid]; @start[tid, $depth] = nsecs; @name[tid, $depth] = str(NAME);
  @file[tid, $depth] = str(FILE); @line[tid, $depth] = LINE; }"""
RETURN = """{ $depth = @depth[tid]; @depth[tid] = $depth - 1; $name = @name[tid, $depth];
  $ns = nsecs - @start[tid, $depth]; @total[$name] = sum($ns); @times[$name] = hist($ns); }"""
BY_STRUCT = (
    ENTER.replace("NAME", "*(arg0 + 8)")
    .replace("FILE", "*(arg0 + 16)")
    .replace("LINE", "*(uint32 *)(arg0 + 24)")
)
BY_ARGUMENTS = ENTER.replace("NAME", "arg0").replace("FILE", "arg1").replace("LINE", "arg2")


def build_with_named_exit():
    """Debian's bpftrace probes only symbols, so calc_call's return instruction gets one."""
    program = build("call_cost.c")
    listing = sh("objdump", "-d", "--disassemble=calc_call", "--no-show-raw-insn", program)
    (address,) = re.findall(r"^ +(\w+):\tret", listing, re.M)
    text = re.search(r"\.text +\w+ +(\w+)", sh("readelf", "-SW", program))[1]
    offset = int(address, 16) - int(text, 16)
    sh("objcopy", f"--add-symbol=calc_exit=.text:{offset},function,global", program, "call_cost")
    # objcopy leaves the symbol's size at 0, and bpftrace wants one.
    copy, value = Path("call_cost").resolve(), int(address, 16)
    copy.write_bytes(
        copy.read_bytes().replace(struct.pack("QQ", value, 0), struct.pack("QQ", value, 1))
    )
    return copy


def bpftrace_scripts(program):
    enter = f"uprobe:{program}:calc_call {BY_STRUCT}"
    return {
        "usdt": f"usdt:{program}:calc:enter {BY_ARGUMENTS} usdt:{program}:calc:leave {RETURN}",
        "hooks": f"uprobe:{program}:calc_enter {BY_STRUCT} uprobe:{program}:calc_leave {RETURN}",
        "auto": f"{enter} uprobe:{program}:calc_exit {RETURN}",
        "uretprobe": f"{enter} uretprobe:{program}:calc_call {RETURN}",
    }


def time_calls(program, calls, tool=None):
    workload = measure.start(program, calls, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    workload.stdout.readline()
    with measure.attached(tool, workload.pid) if tool else contextlib.nullcontext() as profiler:
        nanoseconds = float(workload.communicate("\n")[0])
        in_bpf = measure.bpf_ns(profiler.pid) / calls if tool else 0
    return Cost(nanoseconds, in_bpf)


def header_costs(rounds):
    def in_program(*flags):
        return time_calls(build("call_cost.c", *flags), HEADER_CALLS).whole

    def in_library(*flags):
        run = ctypes.CDLL(build("call_cost.c", "-shared", "-fPIC", *flags)).run
        run.restype = ctypes.c_double
        return run(ctypes.c_double(HEADER_CALLS))

    return {
        where: statistics.median(timer("-DWITH_HEADER") - timer() for _ in range(rounds))
        for where, timer in (("a program", in_program), ("a shared library", in_library))
    }


def run(options):
    program = build_with_named_exit()
    scripts = bpftrace_scripts(program)
    tools = {
        ("bpftrace", style): measure.with_bpftrace(script) for style, script in scripts.items()
    }
    for style in ("usdt", "hooks", "auto"):
        Path(f"{style}.ini").write_text(FRAMES[style])
        tools["tracer", style] = measure.with_tracer("-e", "calls", "--probes", f"{style}.ini")
    tools["tracer", "--func"] = measure.with_tracer("--func", "calc_call")
    times = collections.defaultdict(list)
    for _ in range(options.rounds):
        for key, tool in tools.items():
            times[key].append(time_calls(program, CALLS, tool))
    cost = {key: Cost(*map(statistics.median, zip(*values))) for key, values in times.items()}

    print(f"CPU time of one probed call, in ns, median of {options.rounds}")
    measure.table(
        ["", "tracer", "of it BPF", "bpftrace", "of it BPF"],
        [
            [
                style,
                *(
                    f"{value:.0f}" if value else "-"
                    for tool in ("tracer", "bpftrace")
                    for value in cost.get((tool, style), (0, 0))
                ),
            ]
            for style in (*scripts, "--func")
        ],
    )
    # On the same points both pay for the same traps, whose time varies by more than the rest.
    return all(
        [
            *(
                measure.verdict(
                    f"{style}, BPF time against bpftrace's",
                    cost["tracer", style].in_bpf / 1000,
                    cost["bpftrace", style].in_bpf / 1000,
                    " us",
                )
                for style in ("usdt", "hooks", "auto")
            ),
            *(
                measure.verdict(
                    f"a push and pop through tracer.h in {where}", nanoseconds, 5, " ns"
                )
                for where, nanoseconds in header_costs(options.rounds).items()
            ),
        ]
    )
