"""A kernel that preempts BPF programs, and gives them one private stack for each CPU."""

import json

from guest import messages_of
from harness import TRACER, build
from probing import CROWD_FLAGS, CROWD_PROBES, assert_crowd_is_exact

KERNELS = ["7.3"]

SCRIPT = f"""
cp /crowd.ini .
step crowd tracer {CROWD_FLAGS} -- crowd 300
"""


def prepare_guest(kernel, scratch):
    (scratch / "crowd.ini").write_text(CROWD_PROBES)
    files = {"/bin/tracer": TRACER, "/bin/crowd": build("crowd.c")}
    return SCRIPT, {**files, "/crowd.ini": scratch / "crowd.ini"}


def test_the_guest_preempts(results):
    assert "Dynamic Preempt: full" in (results / ".dmesg").read_text()


def test_counts_stay_exact_when_threads_on_one_cpu_share_probes(results):
    assert "partial" not in messages_of(results, "crowd")
    assert_crowd_is_exact(results, json.loads((results / "crowd.out").read_text().splitlines()[1]))
