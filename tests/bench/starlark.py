"""A warm Bazel server: the time to attach, the cost of sampling, and long runs against Bazel's own
profile."""

import os
import signal
import statistics
import tempfile
import time

import measure
from bazel import PERIOD_US, Bazel, share_errors
from harness import Attached, Profile, end_children, total

TURNS = 12_000_000
# Enough for thousands of Bazel's samples. With hundreds, their noise alone passes the bound.
PACKAGES = [f"compared{number}" for number in range(12)]


def evaluate(bazel, name, *options):
    bazel.add_package(name, f"work({TURNS})")
    bazel.run("query", f"//{name}:*", *options)


def measure_cost(bazel, name):
    started = time.monotonic()
    attached = Attached("-p", bazel.pid, "-o", "out.pb.gz")
    attach, tracer = time.monotonic() - started, attached.process.pid

    def used():
        return measure.cpu_ns(bazel.pid), measure.bpf_ns(tracer), measure.cpu_ns(tracer)

    before = used()
    evaluate(bazel, name)
    target, bpf, own = (end - start for start, end in zip(before, used()))
    attached.finish(signal.SIGINT)
    return attach, 100 * bpf / target, 100 * own / target


def measure_errors(bazel):
    attached = Attached("-p", bazel.pid, "-F", 500, "-o", "out.pb.gz")
    for name in PACKAGES:
        bazel.add_package(name, f"work({TURNS})")
    targets = " + ".join(f"//{name}:*" for name in PACKAGES)
    bazel.run("query", targets, f"--starlark_cpu_profile={os.getcwd()}/own.gz")
    attached.finish(signal.SIGINT)
    own = Profile("own.gz")
    errors = share_errors(own, Profile("out.pb.gz").having("work")).values()
    return total(own.samples) / PERIOD_US, *(100 * max(column) for column in zip(*errors))


def run(options):
    rows = {}
    for version in ("4", "7", "9"):
        os.chdir(tempfile.mkdtemp(dir="."))
        with Bazel(version) as bazel:
            evaluate(bazel, "warm")
            costs = [measure_cost(bazel, f"round{n}") for n in range(options.rounds)]
            rows[version] = [*map(statistics.median, zip(*costs)), *measure_errors(bazel)]
        end_children()
        os.chdir("..")
    measure.table(
        ["Bazel", "attach, s", "BPF, %", "tracer, %", "its samples", "cumulative error", "self"],
        [[version, *(f"{cell:.4g}" for cell in row)] for version, row in rows.items()],
    )
    attach, bpf, _, _, cumulative, _ = map(max, zip(*rows.values()))
    return all(
        [
            measure.verdict("attach to a warm server", attach, 1.5, " s"),
            measure.verdict("BPF, of the target's CPU", bpf, 0.5, "%"),
            measure.verdict("cumulative shares, from Bazel's own", cumulative, 3, " points"),
            measure.verdict("self shares, from Bazel 9's own", rows["9"][-1], 5, " points"),
        ]
    )
