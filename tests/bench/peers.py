"""The cost of a sample, for the tracer and its peers in turns.

"Recording" is CPU time per sample in a window that leaves out each tool's start and end.
"Whole run" is all that the tool used, start and writing included, per sample."""

import collections
import contextlib
import re
import shutil
import statistics
import subprocess
import time
from pathlib import Path

import floor
import measure
from harness import MIB, TRACER

MARGIN_SECONDS = 1.5
PERF = "perf record + script"

Tool = collections.namedtuple("Tool", "command count_samples")


def count_folded(path, function):
    lines = Path(path).read_text().splitlines()
    return sum(int(line.rsplit(" ", 1)[1]) for line in lines if function in line)


def tracer(pid, options, function):
    """Samples count if `function` is in them."""
    command = [TRACER, "-p", pid, "-F", options.frequency, "-d", options.seconds]
    command += [f"--output=out.{ending}" for ending in ("pb.gz", "html", "folded")]
    return Tool(command, lambda: count_folded("out.folded", function))


def perf(pid, options):
    command = [shutil.which("perf"), "record", "-N", "-p", pid, "-F", options.frequency]
    command += ["-e", "cpu-clock", "--call-graph", "dwarf", "sleep", options.seconds]
    return Tool(command, lambda: len(re.findall("cpu-clock", Path("out").read_text())))


def run_once(name, tool, seconds):
    started = time.monotonic()
    process = measure.start(*tool.command, stderr=subprocess.PIPE)
    result = {}
    if tool.command[0] == TRACER:
        assert process.stderr.readline().startswith("tracer: attached")
        result["attach"] = time.monotonic() - started

    def used():
        return measure.cpu_ns(process.pid), measure.bpf_ns(process.pid), time.monotonic()

    time.sleep(MARGIN_SECONDS)
    before = used()
    time.sleep(seconds - 2 * MARGIN_SECONDS)
    own, bpf, window = (end - start for start, end in zip(before, used()))
    maps = measure.map_bytes(process.pid)
    whole, resident = measure.finish(process)
    process.stderr.close()
    later = 0
    if name == PERF:
        with open("out", "w") as out:
            later, _ = measure.finish(measure.start(tool.command[0], "script", stdout=out))
    samples = tool.count_samples()
    in_window = samples * window / seconds
    return {
        **result,
        "samples": samples,
        "bpf": bpf / in_window / 1000,
        "recording": ((own + bpf) / in_window + later / samples) / 1000,
        "whole": ((whole + later) / samples + bpf / in_window) / 1000,
        "edges": (whole - own / window * seconds) / 1e6,
        "memory": (resident + maps) / MIB,
    }


@contextlib.contextmanager
def spinning(*command):
    """Yields the pid of a workload, once it has printed a line."""
    with measure.start(*command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as target:
        try:
            target.stdout.readline()
            yield target.pid
        finally:
            target.kill()


def compare(title, tools, options):
    """Prints a table. Returns each tool's medians."""
    runs = collections.defaultdict(list)
    for _ in range(options.rounds):
        for name, tool in tools.items():
            runs[name].append(run_once(name, tool, options.seconds))
    medians, rows = {}, []
    for name, results in runs.items():
        m = medians[name] = {key: statistics.median(r[key] for r in results) for key in results[0]}
        costs = [result["recording"] for result in results]
        rows.append(
            [name, f"{m['samples']:.0f}", f"{m['recording']:.1f}"]
            + [f"{min(costs):.0f}-{max(costs):.0f}", f"{m['bpf']:.1f}"]
            + [f"{m['whole']:.0f}", f"{m['edges']:.0f}", f"{m['memory']:.1f}"]
        )
    print(f"{title}, {options.frequency} Hz for {options.seconds} s, median of {options.rounds}")
    headings = ["", "samples", "recording, us", "range", "of it BPF", "whole run, us"]
    measure.table([*headings, "start and end, ms", "memory, MiB"], rows)
    return medians


def print_floor(pid, options):
    print(f"The floor, an empty BPF program: {floor.empty_program_us(pid, options):.2f} us\n")


def verdict(medians, peer, fraction):
    cost, limit = medians["tracer"]["recording"], medians[peer]["recording"] / fraction
    return measure.verdict(f"a sample, against 1/{fraction} of {peer}", cost, limit, " us")
