"""pprof and folded stacks, as their readers need them."""

import collections
import re
from pathlib import Path

from harness import (
    CACHE,
    SYSTEM_PYTHON,
    WORKLOADS,
    assert_most,
    build,
    read_folded,
    record,
    require,
    sh,
)
from reporting import folded_counts

FRAMES = WORKLOADS / "python_frames.py"


def test_pprof_describes_itself():
    program = build("shares.c")
    raw = record([program, 0.2]).raw
    assert [(kind["Type"], kind["Unit"]) for kind in raw["types"]] == [
        ("samples", "count"),
        ("cpu", "nanoseconds"),
    ]
    assert (raw["default_type"], raw["period_type"]["Type"], raw["period"]) == (
        "cpu",
        "cpu",
        500000,
    )
    assert all(sample["values"][1] == sample["values"][0] * 500000 for sample in raw["samples"])
    assert raw["mappings"][0]["File"] == str(program)
    assert f'Build ID: {raw["mappings"][0]["BuildID"]}\n' in sh("readelf", "-n", program)
    assert all(mapping["HasFunctions"] for mapping in raw["mappings"])


def test_go_tool_pprof_shows_script_names_and_filters_by_label():
    record([SYSTEM_PYTHON, WORKLOADS / "python_shares.py", 0.3])
    pprof = [require("go"), "tool", "pprof", "-top", "-cum"]
    environment = {"HOME": str(CACHE)}
    assert re.search(r"% +<module>$", sh(*pprof, "out.pb.gz", env=environment), re.M)
    focused = sh(*pprof, "-tagfocus=thread=première", "out.pb.gz", env=environment)
    assert re.search(r"% +late$", focused, re.M) and "large" not in focused


def test_folded_stacks_equal_the_pprof_file():
    profile = record(
        [build("shares.c", "-g"), 0.3], "-o", "out.folded", "--group-by", "process,thread"
    )
    expected = collections.Counter()
    for sample in profile.samples:
        groups = ["[process: shares]", f"[thread: {sample.labels['thread']}]"]
        expected[tuple(groups + sample.names)] += sample.count
    assert folded_counts("out.folded") == expected and len(expected) > 2


def test_hostile_names_stay_text():
    profile = record([SYSTEM_PYTHON, FRAMES, "hostile"], "-o", "out.folded", "--group-by", "thread")
    name = "a;b\nc\x1b[31m</script><img src=x onerror=document.title='owned'>\ufffd 12"
    assert_most(profile.having("hostile"), lambda s: s.has("hostile", name))
    assert "\x1b" not in profile.messages and r"a;b\x0ac\x1b[31m" in profile.messages
    assert "\x1b" not in Path("out.folded").read_text()
    names, _ = max(read_folded("out.folded"), key=lambda row: row[1])
    assert names[0] == r"[thread: <b>\x1b[2Jmain]"
    callee = names[names.index("hostile") + 1]
    assert callee.startswith("a:b") and callee.endswith("_12")
