"""Hot lines, modules, --filter, and a comparison as a gate."""

import itertools
import re
from pathlib import Path

import pytest
from harness import (
    SYSTEM_PYTHON,
    WORKLOADS,
    Profile,
    build,
    conda_python,
    read_folded,
    record,
    tracer,
)
from reporting import folded_counts, report, write_pprof

TWO_LINES = """\
import sys, time
def burn(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end: pass
def work():
    end = time.thread_time() + 0.3
    while time.thread_time() < end:
        sum(range(3000))
        sum(range(1000))
print('ready', flush=True); input(); work()
"""


def test_hot_lines_in_the_summary_the_report_and_the_frames():
    Path("job.py").write_text(TWO_LINES)
    outputs = ["-o", "out.folded", "-o", "out.svg", "-o", "out.speedscope.json", "--lines"]
    profile = record([SYSTEM_PYTHON, "job.py"], *outputs)
    for text in (profile.messages, report("out.pb.gz").stdout):
        (first, line), (second, _) = re.findall(r"([\d.]+)%  job.py:(\d+)  in work", text)[:2]
        assert line == "8" and 2 < float(first) / float(second) < 6
        assert "work  job.py, from line 5" in text and "job.py:5" not in text
    on_line = sum(count for names, count in read_folded("out.folded") if "work (job.py:8)" in names)
    assert on_line == sum(s.count for s in profile.having("work") if s.frame("work").line == 8)
    for path in ("out.svg", "out.speedscope.json"):
        assert "work (job.py:9)" in Path(path).read_text()


@pytest.mark.parametrize("version", ["3.9", "3.14"])
def test_imports_are_named_by_their_modules(version):
    Path("shop").mkdir()
    Path("shop/__init__.py").write_text("from . import prices")
    Path("shop/prices.py").write_text("import email.message\nsum(range(5 * 10**6))")
    command = [conda_python(version), "-B", "-c", "import shop"]
    tracer("-F", 4999, "--frames", "script", "-o", "out.pb.gz", "--", *command)
    profile = Profile("out.pb.gz")
    assert ["<module>", "<module shop>", "<module prices>"] in [s.names for s in profile.samples]
    assert profile.having("<module prices>", "<module email.message>")
    assert profile.having("[import]")
    assert not any("importlib._" in frame.file for s in profile.samples for frame in s.frames)


def test_a_recording_is_filtered():
    command = [build("shares.c"), 0.2]
    only = record(command, "--filter", "thread=latecomer")
    assert {sample.labels["thread"] for sample in only.samples} == {"latecomer"}
    assert "only the samples that pass --filter thread=latecomer" in only.raw["comments"][0]
    assert "no sample passes" in record(command, "--filter", "tid=0").messages


@pytest.mark.parametrize(
    "filters, kept",
    [
        (["route=/a=b"], "a"),
        (["route=/a=b", "route=/c"], "abc"),
        (["route=/c", "phase!=gc"], "b"),
        (["route!=/c"], "ad"),
        (["route="], "d"),
    ],
)
def test_a_report_is_filtered(filters, kept):
    labels = [{"route": "/a=b"}, {"route": "/c"}, {"route": "/c", "phase": "gc"}, {}]
    write_pprof("in", [(name, [1], one) for name, one in zip("abcd", labels)])
    report("in", "-o", "out.folded", *(f"--filter={one}" for one in filters))
    assert "".join(names[0] for names in folded_counts("out.folded")) == kept


@pytest.mark.parametrize("flag", ["--filter=thread", "--filter=!=x", "--fail-above=much"])
def test_bad_values_name_a_good_one(flag):
    assert "such as" in report("in", "--base=in", flag, status=2).stderr


def test_the_wall_summary_leads_with_threads_that_work():
    messages = record([SYSTEM_PYTHON, WORKLOADS / "python_idle_pool.py"], "-e", "wall").messages
    working, idle = messages.split("at work")[1].split("idle threads")
    assert "handle" in working.splitlines()[1] and "wait" in idle.splitlines()[1]


def test_noise_is_marked_and_passes_the_gate():
    Path("old").write_text("main;parse 100\nmain;render 100\nmain;load 800\n")
    Path("near").write_text("main;parse 120\nmain;render 100\nmain;load 780\n")
    Path("moved").write_text("main;parse 200\nmain;render 100\nmain;load 700\n")
    Path("empty.folded").touch()
    assert "~+20" in report("near", "--base=old", "--fail-above=1").stdout
    failed = report("moved", "--base=old", "--fail-above=5%", status=3)
    assert " +100 " in failed.stdout and "parse grew from 100 to 200" in failed.stderr
    report("moved", "--base=old", "--fail-above=11")
    assert "no samples" in report("empty.folded", "--base=old", "--fail-above=5", status=1).stderr
    assert "add --base" in report("old", "--fail-above=5", status=2).stderr


def test_the_gate_passes_unchanged_runs_and_fails_a_regression():
    def run(name, parse_seconds):
        script = TWO_LINES.split("def work")[0] + f"def parse(): burn({parse_seconds})\n"
        script += "def render(): burn(0.002)\nprint('ready', flush=True); input()\n"
        script += "for _ in range(60): parse(); render()"
        record([SYSTEM_PYTHON, "-c", script], "-o", f"{name}.pb.gz", "--frames=script")

    for name in range(5):
        run(name, 0.003)
    run("slow", 0.004)
    statuses = [
        tracer("report", f"{new}.pb.gz", f"--base={old}.pb.gz", "--fail-above=5").returncode
        for old, new in itertools.permutations(range(5), 2)
    ]
    assert statuses.count(0) >= 19
    assert "parse" in report("slow.pb.gz", "--base=0.pb.gz", "--fail-above=5", status=3).stderr
