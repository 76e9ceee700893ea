"""Runs the tracer with --stats, and reads the lines."""

import json
import signal
from pathlib import Path

import pytest
from harness import TIMEOUT, Attached, build, release, start
from probing import probe_file

ROUTES = pytest.mark.parametrize("route", ["probes", "header"])
INSTANCES = """
[context]
enter = uprobe:instance_run
return = auto
close = uprobe:instance_close
id = arg0
name = str(u64(arg0))
heap = u64(arg0 + 8)

[counter messages]
at = usdt:calc:send
add = arg0
"""


def instances(route, more=""):
    """The workload, and the flags that describe it."""
    if route == "header":
        return build("instances.c", "-DWITH_HEADER"), []
    return build("instances.c"), probe_file(INSTANCES + more)


class Stats:
    def __init__(self, messages="", path="stats.json"):
        self.messages = messages
        self.lines = [json.loads(line) for line in Path(path).read_text().splitlines()]
        assert [line["final"] for line in self.lines] == [False] * (len(self.lines) - 1) + [True]
        self.last = self.lines[-1]
        self.process = self.last["processes"][-1]
        self.types = {entry["name"]: entry for entry in self.process["types"]}
        self.threads = self.process["threads"]

    def assert_share(self, nanoseconds, true_seconds):
        """Within 2 points."""
        points = 0.02 * self.process["cpu_ns"] / 1e9
        assert -points <= nanoseconds / 1e9 - true_seconds <= points

    def reports(self):
        return [c for line in self.lines for p in line["processes"] for c in p["contexts"]]

    def context(self, name):
        """The last report of the one context with this name."""
        (found,) = {c["serial"]: c for c in self.reports() if c["name"] == name}.values()
        return found


def attach(workload, *flags):
    flags = ["--stats", "stats.json", "--max-overhead", "100%", "-o", "out.pb.gz", *flags]
    return Attached("-p", workload.pid, *flags)


def watch(command, *flags, stays=False, status=0):
    """A workload that `stays` prints one line, and then waits."""
    workload = start(*command)
    attached = attach(workload, *flags)
    release(workload)
    output = workload.stdout.readline() if stays else workload.communicate(None, TIMEOUT)[0]
    stats = Stats(attached.finish(signal.SIGINT if stays else None, status))
    stats.output = output
    return stats
