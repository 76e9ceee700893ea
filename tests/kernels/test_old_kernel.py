"""A real kernel that lacks much of what the tracer needs, in QEMU."""

import re

from guest import STEADY_CLOCK, messages_of
from harness import TRACER

KERNELS = []
MATRIX_KERNELS = ["5.10"]
MACHINE = STEADY_CLOCK


def prepare_guest(kernel, scratch):
    return "step doctor tracer doctor\nstep record tracer -- true\n", {"/bin/tracer": TRACER}


def test_doctor_names_what_is_missing_and_nothing_else(results):
    messages_of(results, "doctor", 1)
    report = (results / "doctor.out").read_text()
    assert re.search("^ok +kernel +Linux 5.10", report, re.M)
    assert re.search("^note +probes .*sleepable uprobes", report, re.M)
    assert re.search("^FAIL +features +the kernel lacks (.*);", report, re.M)[1].split(", ") == [
        "syscall programs",
        "task storage",
        "bpf_loop",
        "bpf_get_attach_cookie",
        "bpf_get_current_task_btf",
        "bpf_task_pt_regs",
        "bpf_snprintf",
        "the maple tree of mappings",
        "task_struct.__state",
    ]


def test_a_recording_is_refused_in_one_line(results):
    (line,) = messages_of(results, "record", 1).splitlines()
    assert "bpf_loop" in line and "6.1.36" in line
