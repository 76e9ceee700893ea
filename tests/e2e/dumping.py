"""Runs `tracer dump`, and reads its JSON."""

import json

from harness import tracer


def dump(pid, *flags):
    result = tracer("dump", "--json", "-p", pid, *flags)
    assert (result.returncode, result.stderr) == (0, "")
    (process,) = json.loads(result.stdout)["processes"]
    assert process["pid"] == pid
    return process


def by_name(entries):
    return {entry["name"]: entry for entry in entries}


def places(entry):
    """Each frame's own name and line, from the root on."""
    return [[frame["function"].split(".")[-1], frame["line"]] for frame in entry["frames"]][::-1]
