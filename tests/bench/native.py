"""A sample of native code without frame pointers, and the time to attach to a large program."""

import statistics
from pathlib import Path

import harness
import measure
import peers

DEPTH = 36  # recursive calls; the stack has six other frames


def attach_to_clang():
    """It waits for its source code, with all its libraries loaded."""
    clang = harness.spawn("clang", "-fsyntax-only", "-x", "c", "-")
    harness.wait_until(lambda: "pipe_read" in Path(f"/proc/{clang.pid}/wchan").read_text())
    assert "libLLVM" in Path(f"/proc/{clang.pid}/maps").read_text()
    return measure.seconds_to_attach(clang.pid)


def run(options):
    with peers.spinning(harness.build("frames.c"), "spin", DEPTH) as pid:
        tools = {"tracer": peers.tracer(pid, options, "leaf"), peers.PERF: peers.perf(pid, options)}
        medians = peers.compare(f"C, {DEPTH} calls deep", tools, options)
        peers.print_floor(pid, options)
    attach = statistics.median(attach_to_clang() for _ in range(options.rounds))
    return all(
        [
            peers.verdict(medians, peers.PERF, 10),
            measure.verdict("start to attached, for clang with libLLVM", attach, 2, " s"),
        ]
    )
