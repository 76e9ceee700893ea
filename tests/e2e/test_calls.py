"""--func and -e calls: counts, times, and the bound on what probes may cost."""

import json
import os
import re
import statistics
from pathlib import Path

import pytest
from harness import (
    SYSTEM_PYTHON,
    Attached,
    Profile,
    assert_most,
    build,
    read_folded,
    sh,
    start,
    tracer,
)
from probing import (
    CROWD_FLAGS,
    CROWD_PROBES,
    FRAMES,
    assert_crowd_is_exact,
    call_counts,
    noted,
    probe,
    probe_file,
    script,
    table_row,
)

FUNCTIONS = [
    "conditional_tail",
    "loops_to_start",
    "direct_tail",
    "indirect_tail",
    "in_table",
    "with_cold_part",
]


@pytest.mark.parametrize(
    "compiler, flags",
    [
        ("gcc", ()),
        ("gcc", ("-fcf-protection",)),
        ("gcc", ("-O0",)),
        ("gcc", ("-no-pie", "-fno-pic")),
        ("clang", ("-Os",)),
    ],
)
def test_every_way_out_of_a_function_is_seen(compiler, flags):
    functions = [word for name in [*FUNCTIONS, "target"] for word in ("--func", name)]
    program = build("exits.c", *flags, compiler=compiler)
    result = probe([program], *functions, same_output=False)
    assert result.truth["sum"] == json.loads(sh(program, input="").partition("\n")[2])["sum"]
    assert call_counts(result.calls) == {**dict.fromkeys(FUNCTIONS, 10), "target": 34}
    assert not noted(result.messages, "with no (enter|return)")
    assert noted(result.messages, "tail call") >= (5 if "-O0" in flags else 25)


def test_times_equal_the_workloads_own():
    result = probe(
        [build("exits.c", "-g")], "--func", "nap", "--func", "exits:naps", same_output=False
    )
    naps = result.truth["naps"]
    calls, total, own, median, p99, longest = table_row(result.messages, "nap")
    assert calls == 21 and total == own == pytest.approx(sum(naps), rel=0.1)
    assert median == pytest.approx(statistics.median(naps), rel=0.1)
    assert p99 == pytest.approx(max(naps), rel=0.1) and longest == pytest.approx(max(naps), rel=0.1)
    _, outer_total, outer_own, *_ = table_row(result.messages, "naps")
    assert outer_total == pytest.approx(total + outer_own, rel=0.01) and outer_own < total / 5
    assert [(kind["Type"], kind["Unit"]) for kind in result.calls.raw["types"]] == [
        ("calls", "count"),
        ("elapsed", "nanoseconds"),
    ]
    assert result.calls.seconds("_start", "main", "naps", "nap") == pytest.approx(total, rel=0.01)


def test_a_launched_command_is_counted_from_its_first_call():
    result = tracer(
        "--func", "main", "--func", "usleep", "-o", "out.folded", "--", build("exits.c")
    )
    assert result.returncode == 0 and "partial" not in result.stderr
    assert os.listdir() == ["out.folded"]
    counts = {names[-1]: count for names, count in read_folded("out.folded")}
    assert counts == {"main": 1, "usleep": 21}


def test_cpp_functions_by_their_plain_name():
    result = probe([build("names.cpp")], "--func", "shapes::Grid<int>::solve")
    assert call_counts(result.calls) == {"shapes::Grid<int>::solve": 1}


def test_a_native_function_under_its_python_callers():
    code = (
        "import zlib\nprint('ready', flush=True); input()\n"
        "def one(): zlib.adler32(b'x')\ndef two(): one(); zlib.adler32(b'y')\n"
        "for _ in range(500): one(); two()"
    )
    result = probe([SYSTEM_PYTHON, "-c", code], "--func", "libz:adler32")
    assert call_counts(result.calls, by=lambda s: " ".join(script(s))) == {
        "<module> one": 500,
        "<module> two one": 500,
        "<module> two": 500,
    }


@pytest.mark.parametrize(
    "function, cause",
    [
        ("with_data", "no safe way to see the return"),
        ("libc:strlen", "only chooses an implementation"),
        ("direct_tial", "did you mean direct_tail"),
    ],
)
def test_what_cannot_be_probed_is_refused_before_the_command_runs(function, cause):
    result = tracer("--func", function, "--", build("exits.c"))
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (1, "", 1)
    assert cause in result.stderr


def test_probes_that_cost_too_much_are_detached_and_sampling_goes_on():
    workload = start(build("calc_events.c"), "many_calls")
    attached = Attached(
        "-p",
        workload.pid,
        "-e",
        "cpu,calls",
        "-F",
        499,
        "-o",
        "out.pb.gz",
        *probe_file(FRAMES["auto"]),
    )
    workload.communicate("\n")
    messages = attached.finish()
    assert (
        workload.returncode == 0 and "were detached" in messages and "(partial counts)" in messages
    )
    assert any("partial" in comment for comment in Profile("out.calls.pb.gz").raw["comments"])
    cpu = Profile("out.cpu.pb.gz")
    assert cpu.seconds() > 0.9
    assert_most(cpu.having("after_body"), lambda s: script(s) == [], 1, 10)


@pytest.mark.parametrize("limit", [(), ("--max-overhead", "100")], ids=["default", "none"])
def test_cheap_probes_stay_and_their_cost_is_printed(limit):
    workload = start(build("shares.c"), 0.5)
    attached = Attached("-p", workload.pid, "--func", "large", "-o", "out.pb.gz", *limit)
    workload.communicate("\n")
    messages = attached.finish()
    assert "partial" not in messages and table_row(messages, "large")[0] == 4
    assert float(re.search(r"probe overhead: .* a hit, .* ([\d.]+)%", messages)[1]) < 5


def test_a_command_keeps_its_probes_and_is_told_their_share():
    result = tracer(
        "-e", "calls", *probe_file(FRAMES["auto"]), "--", build("calc_events.c"), "many_calls"
    )
    assert "partial" not in result.stderr and table_row(result.stderr, "nothing")[0] % 1000 == 0
    # The calls themselves take a few nanoseconds, so nearly all is the probes'.
    assert float(re.search(r"probe overhead: .* ([\d.]+)%", result.stderr)[1]) > 50


def test_a_killed_tracer_leaves_the_code_as_it_was():
    program = build("calc_events.c")
    workload = start(program, "recursion")

    def code():
        line = next(line for line in open(f"/proc/{workload.pid}/maps") if " r-xp " in line)
        first, last = (int(address, 16) for address in line.split()[0].split("-"))
        with open(f"/proc/{workload.pid}/mem", "rb", 0) as memory:
            return os.pread(memory.fileno(), last - first, first)

    before = code()
    attached = Attached("-p", workload.pid, *probe_file(FRAMES["usdt"]), "--func", "calc_call")
    assert code() != before
    attached.finish(9, status=-9)
    assert code() == before
    assert '"recursion": 1000' in workload.communicate("\n")[0]


def test_a_commands_children_are_probed_and_marked_as_late():
    result = tracer(
        "-e",
        "calls",
        "-o",
        "out.pb.gz",
        *probe_file(FRAMES["auto"]),
        "--",
        build("calc_events.c"),
        "forks",
    )
    assert len({sample.labels["pid"] for sample in Profile("out.pb.gz").having("after")}) == 2
    assert "counts are partial" in result.stderr


def test_counts_stay_exact_when_threads_on_one_cpu_sleep_in_probes():
    Path("crowd.ini").write_text(CROWD_PROBES)
    result = tracer(*CROWD_FLAGS.split(), "--", build("crowd.c"), 400)
    assert result.returncode == 0 and "partial" not in result.stderr
    assert_crowd_is_exact(Path(), json.loads(result.stdout.splitlines()[1]))
