"""Probe files for the calc workloads, and readers of what probes report."""

import collections
import json
import re
from pathlib import Path

from harness import TIMEOUT, Attached, Profile, start

FIELDS = "name = str(u64(arg0 + 8))\nfile = str(u64(arg0 + 16))\nline = u32(arg0 + 24)\n"
FRAMES = {
    "auto": "[frame]\nenter = uprobe:calc_call\nreturn = auto\n" + FIELDS,
    "hooks": "[frame]\nenter = uprobe:calc_enter\nreturn = uprobe:calc_leave\n" + FIELDS,
    "usdt": "[frame]\nenter = usdt:calc:enter\nreturn = usdt:calc:leave\n"
    "name = str(arg0)\nfile = str(arg1)\nline = arg2\n",
    "usdt-auto": "[frame]\nenter = usdt:calc:enter\nreturn = auto\n"
    "name = str(arg0)\nfile = str(arg1)\nline = arg2\n",
}

CONTEXTS = """
[context]
enter = uprobe:calc_resume
return = auto
close = uprobe:calc_destroy
id = arg0
name = str(u64(arg0))
heap = u64(arg0 + 56)

[phase gc]
enter = uprobe:calc_collect
return = auto

[counter messages]
at = usdt:calc:send
add = arg0
"""


def probe_file(text):
    Path("test.ini").write_text(text)
    return ["--probes", "test.ini"]


Run = collections.namedtuple("Run", "cpu calls truth messages")


def probe(command, *flags, same_output=True):
    """Records both events, and checks that the workload ends as it does when it is not traced."""
    workload = start(*command)
    attached = Attached(
        "-p",
        workload.pid,
        "-e",
        "cpu,calls",
        "-F",
        1999,
        "--max-overhead",
        "100%",
        "-o",
        "out.pb.gz",
        *flags,
    )
    output, _ = workload.communicate("\n", TIMEOUT)
    messages = attached.finish()
    assert workload.returncode == 0
    if same_output:
        untraced = start(*command)
        assert (untraced.communicate("\n", TIMEOUT)[0], untraced.returncode) == (output, 0)
    return Run(
        Profile("out.cpu.pb.gz"), Profile("out.calls.pb.gz"), json.loads(output or "{}"), messages
    )


def script(sample):
    """The names of its script frames."""
    return [
        frame.name for frame in sample.frames if not frame.binary and not frame.name.startswith("[")
    ]


def call_counts(profile, by=lambda sample: sample.names[-1]):
    counts = collections.Counter()
    for sample in profile.samples:
        counts[by(sample)] += sample.count
    return dict(counts)


def noted(messages, text):
    """The number that starts the summary's line with this text, or 0."""
    found = re.search(rf"^tracer: +([\d,]+) .*{text}", messages, re.M)
    return int(found[1].replace(",", "")) if found else 0


def table_row(messages, name):
    """Calls, then total, self, p50, p99 and maximum in seconds."""
    row = re.search(
        rf"^ +([\d,]+)((?: +[\d.]+ (?:us|ms|s)){{5}})  {re.escape(name)}$", messages, re.M
    )
    units = {"us": 1e-6, "ms": 1e-3, "s": 1}
    return [
        int(row[1].replace(",", "")),
        *(float(number) * units[unit] for number, unit in re.findall(r"([\d.]+) (\w+)", row[2])),
    ]


CROWD_PROBES = "[frame]\nenter = uprobe:visit\nreturn = auto\nname = str(arg0)\n"
CROWD_FLAGS = "-e calls,heap,vmem --heap-sample 0 --func allocate --probes crowd.ini -o crowd.pb.gz"


def assert_crowd_is_exact(folder, truth):
    """For a recording of crowd.c with CROWD_FLAGS."""
    threads, rounds = truth["threads"], truth["rounds"]
    assert call_counts(Profile(folder / "crowd.calls.pb.gz")) == {
        "allocate": threads * rounds,
        **{f"guest {number}": rounds for number in range(threads)},
    }
    heap = Profile(folder / "crowd.heap.pb.gz")
    assert heap.sum("alloc_objects", "work", "allocate") == threads * rounds
    assert heap.sum("alloc_space", "work", "allocate") == rounds * sum(range(100, 100 + threads))
    assert heap.sum("inuse_objects", "allocate") == 0
