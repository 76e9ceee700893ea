"""A sample of a Python stack 42 deep, and the tracer's start and size there."""

from pathlib import Path

import measure
import peers
from harness import CACHE, WORKLOADS

DEPTH = 42
AUSTIN, PY_SPY = CACHE / "austin/bin/austin", CACHE / "py-spy/bin/py-spy"


def tools(pid, options):
    rate, seconds = options.frequency, options.seconds
    austin = [AUSTIN, "-p", pid, "-i", 10**6 // rate, "-x", seconds, "-o", "out"]

    def spy(*flags):
        command = [PY_SPY, "record", "-p", pid, "-r", rate, "-d", seconds, *flags]
        command += ["-f", "raw", "-o", "out"]
        return peers.Tool(command, lambda: peers.count_folded("out", "spin"))

    return {
        "tracer": peers.tracer(pid, options, "spin"),
        "Austin": peers.Tool(austin, lambda: Path("out").read_text().count("spin")),
        "py-spy": spy(),
        "py-spy --nonblocking": spy("--nonblocking"),
        "py-spy --native": spy("--native"),
        peers.PERF: peers.perf(pid, options),
    }


def run(options):
    with peers.spinning(options.python, WORKLOADS / "deep.py", DEPTH) as pid:
        medians = peers.compare(f"{options.python}, {DEPTH} frames", tools(pid, options), options)
        peers.print_floor(pid, options)
    ours = medians["tracer"]
    return all(
        [
            peers.verdict(medians, "Austin", 10),
            peers.verdict(medians, "py-spy --native", 100),
            measure.verdict("start to attached", ours["attach"] * 1000, 250, " ms"),
            measure.verdict("peak resident memory plus BPF maps", ours["memory"], 40, " MiB"),
        ]
    )
