"""The cost of a sample 40 frames deep in Node.js, beside that of its own --cpu-prof."""

import time
from pathlib import Path

import measure
import peers
from node import SCRIPT, node

DEPTH = 40


def own_profiler(options):
    """Its sampling thread's time. The signal handler that walks runs on the target's own."""
    interval = f"--cpu-prof-interval={1_000_000 // options.frequency}"
    with peers.spinning(node("24"), "--cpu-prof", interval, SCRIPT, "deep", DEPTH) as pid:

        def used():
            threads = Path(f"/proc/{pid}/task").iterdir()
            samplers = (t for t in threads if "Prof" in (t / "comm").read_text())
            return sum(int((t / "schedstat").read_text().split()[0]) for t in samplers)

        time.sleep(peers.MARGIN_SECONDS)
        before = used()
        time.sleep(options.seconds)
        return (used() - before) / options.seconds / options.frequency / 1000


def run(options):
    with peers.spinning(node("24"), SCRIPT, "deep", DEPTH) as pid:
        tools = {"tracer": peers.tracer(pid, options, "burn")}
        ours = peers.compare(f"Node.js 24, {DEPTH} frames", tools, options)["tracer"]
    print(f"--cpu-prof's own thread takes {own_profiler(options):.0f} us a sample\n")
    return all(
        [
            measure.verdict("a sample", ours["recording"], 30, " us"),
            measure.verdict("start to attached", ours["attach"], 0.5, " s"),
            measure.verdict("memory", ours["memory"], 64, " MiB"),
        ]
    )
