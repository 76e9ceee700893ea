"""The cost of a sample of a Python stack 42 deep, for the tracer and its peers, in turns.

"Recording" is CPU time per sample in a window that leaves out each tool's start and end.
"Whole run" is all that the tool used, start and writing included, per sample."""

import collections
import re
import shutil
import statistics
import subprocess
import time
from pathlib import Path

import measure
from harness import CACHE, TRACER, WORKLOADS

DEPTH = 42
MARGIN_SECONDS = 1.5
MIB = 1 << 20


def count_folded(path):
    return sum(int(line.rsplit(" ", 1)[1]) for line in open(path) if "spin" in line)


def count_austin(path):
    return sum("spin" in line for line in open(path))


def tools(pid, options):
    """Name: the command, and what counts the samples that it took."""
    rate, seconds = options.frequency, options.seconds
    peers = CACHE / "peers/bin"
    spy = [
        peers / "py-spy",
        "record",
        "-p",
        pid,
        "-r",
        rate,
        "-d",
        seconds,
        "-f",
        "raw",
        "-o",
        "out",
    ]
    return {
        "tracer": (
            [
                TRACER,
                "-p",
                pid,
                "-F",
                rate,
                "-d",
                seconds,
                "-o",
                "out.pb.gz",
                "-o",
                "out.html",
                "-o",
                "out.folded",
            ],
            lambda: count_folded("out.folded"),
        ),
        "Austin": (
            [peers / "austin", "-p", pid, "-i", 10**6 // rate, "-x", seconds, "-o", "out"],
            lambda: count_austin("out"),
        ),
        "py-spy": (spy, lambda: count_folded("out")),
        "py-spy --nonblocking": ([*spy, "--nonblocking"], lambda: count_folded("out")),
        "py-spy --native": ([*spy, "--native"], lambda: count_folded("out")),
        "perf record + script": (
            [
                shutil.which("perf"),
                "record",
                "-N",
                "-p",
                pid,
                "-e",
                "cpu-clock",
                "-F",
                rate,
                "--call-graph",
                "dwarf",
                "-o",
                "perf.data",
                "sleep",
                seconds,
            ],
            lambda: len(re.findall("cpu-clock", Path("out").read_text())),
        ),
    }


def run_once(name, command, count_samples, seconds):
    started = time.monotonic()
    tool = measure.start(*command, stderr=subprocess.PIPE)
    result = {}
    if name == "tracer":
        assert tool.stderr.readline().startswith("tracer: attached")
        result["attach"] = time.monotonic() - started

    def used():
        return measure.cpu_ns(tool.pid), measure.bpf_ns(tool.pid), time.monotonic()

    time.sleep(MARGIN_SECONDS)
    before = used()
    time.sleep(seconds - 2 * MARGIN_SECONDS)
    own, bpf, window = (end - start for start, end in zip(before, used()))
    maps = measure.map_bytes(tool.pid)
    whole, resident = measure.finish(tool)
    tool.stderr.close()
    later = 0
    if name.startswith("perf"):
        with open("out", "w") as out:
            later, _ = measure.finish(measure.start(command[0], "script", stdout=out))
    samples = count_samples()
    in_window = samples * window / seconds
    return {
        **result,
        "samples": samples,
        "bpf": bpf / in_window / 1000,
        "recording": ((own + bpf) / in_window + later / samples) / 1000,
        "whole": ((whole + later) / samples + bpf / in_window) / 1000,
        "memory": (resident + maps) / MIB,
    }


def run(options):
    target = measure.start(options.python, WORKLOADS / "deep.py", DEPTH, stdout=subprocess.PIPE)
    runs = collections.defaultdict(list)
    try:
        target.stdout.readline()
        for _ in range(options.rounds):
            for name, (command, count) in tools(target.pid, options).items():
                runs[name].append(run_once(name, command, count, options.seconds))
    finally:
        target.kill()
        target.wait()

    medians = {
        name: {key: statistics.median(run[key] for run in results) for key in results[0]}
        for name, results in runs.items()
    }
    print(
        f"{options.python}, {DEPTH} frames, {options.frequency} Hz for {options.seconds} s, "
        f"median of {options.rounds}"
    )
    measure.table(
        ["", "samples", "recording, us", "range", "of it BPF", "whole run, us", "memory, MiB"],
        [
            [
                name,
                f"{m['samples']:.0f}",
                f"{m['recording']:.1f}",
                "-".join(
                    f"{pick(run['recording'] for run in runs[name]):.0f}" for pick in (min, max)
                ),
                f"{m['bpf']:.1f}",
                f"{m['whole']:.0f}",
                f"{m['memory']:.1f}",
            ]
            for name, m in medians.items()
        ],
    )
    ours = medians["tracer"]
    return all(
        [
            measure.verdict(
                "a sample, against 1/5 of Austin's",
                ours["recording"],
                medians["Austin"]["recording"] / 5,
                " us",
            ),
            measure.verdict(
                "a sample, against 1/40 of py-spy's",
                ours["recording"],
                medians["py-spy"]["recording"] / 40,
                " us",
            ),
            measure.verdict("start to attached", ours["attach"] * 1000, 500, " ms"),
            measure.verdict("peak resident memory plus BPF maps", ours["memory"], 64, " MiB"),
        ]
    )
