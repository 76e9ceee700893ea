"""A sample of a Python stack 42 deep, and the tracer's start and size there."""

from argparse import Namespace
from pathlib import Path

import measure
import peers
from harness import CACHE, WORKLOADS, conda_python

DEPTH, GREAT_DEPTH = 42, 200
SHORT_RUN_SECONDS = 6
AUSTIN, PY_SPY = CACHE / "austin/bin/austin", CACHE / "py-spy/bin/py-spy"
OWN_SAMPLER = "profiling.sampling"


def austin(pid, options):
    command = [AUSTIN, "-p", pid, "-i", 10**6 // options.frequency, "-x", options.seconds]
    return peers.Tool([*command, "-o", "out"], lambda: Path("out").read_text().count("spin"))


def folding(*command):
    return peers.Tool([*command, "-o", "out"], lambda: peers.count_folded("out", "spin"))


def tools(pid, options):
    spy = [PY_SPY, "record", "-p", pid, "-r", options.frequency, "-d", options.seconds, "-f", "raw"]
    return {
        "Austin": austin(pid, options),
        "py-spy": folding(*spy),
        "py-spy --native": folding(*spy, "--native"),
        peers.PERF: peers.perf(pid, options),
    }


def own_sampler(pid, options):
    command = [conda_python("3.15"), "-m", OWN_SAMPLER, "attach", pid, "--collapsed"]
    return {OWN_SAMPLER: folding(*command, "-r", options.frequency, "-d", options.seconds)}


def compare(python, depth, others, options):
    with peers.spinning(python, WORKLOADS / "deep.py", depth) as pid:
        every = {"tracer": peers.tracer(pid, options, "spin"), **others(pid, options)}
        return peers.compare(f"{python}, {depth} frames", every, options)


def run(options):
    options = Namespace(**{**vars(options), "seconds": min(options.seconds, SHORT_RUN_SECONDS)})
    medians = compare(options.python, DEPTH, tools, options)
    deep = compare(options.python, GREAT_DEPTH, lambda *_: {}, options)["tracer"]
    newest = compare(conda_python("3.15"), DEPTH, own_sampler, options)
    ours = medians["tracer"]
    with peers.spinning(options.python, WORKLOADS / "deep.py", DEPTH) as pid:
        peers.print_floor(pid, options)
    return all(
        [
            peers.verdict(medians, "Austin", 10),
            peers.verdict(medians, "py-spy --native", 100),
            peers.verdict(newest, OWN_SAMPLER, 10),
            measure.verdict("200 frames, against 42", deep["recording"] / ours["recording"], 2),
            measure.verdict("start and end", ours["edges"], 90, " ms"),
            measure.verdict("the whole run", ours["whole"], medians["Austin"]["whole"], " us"),
            measure.verdict("start to attached", ours["attach"] * 1000, 250, " ms"),
            measure.verdict("peak resident memory plus BPF maps", ours["memory"], 40, " MiB"),
        ]
    )
