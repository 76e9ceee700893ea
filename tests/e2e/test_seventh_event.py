"""A new event takes its own files, and one line in the list."""

import shutil
from pathlib import Path

import harness
import pytest
from harness import ROOT, SYSTEM_PYTHON

PLACES = {"spawns.h": "include", "spawns.bpf.c": "bpf/event", "spawns.c": "user/event"}
WORKLOAD = """
import os, threading
def start_threads():
    for _ in range(5):
        threading.Thread().start()
def start_processes():
    for _ in range(3):
        os.waitpid(os.fork() or os._exit(0), 0)
start_threads()
start_processes()
"""


@pytest.mark.early
def test_an_event_needs_its_own_files_and_one_line(monkeypatch):
    tree = Path("tree").resolve()
    for folder in ("bpf", "include", "user", "vmlinux"):
        shutil.copytree(ROOT / folder, tree / folder)
    shutil.copy(ROOT / "Makefile", tree)
    for name, folder in PLACES.items():
        shutil.copy(ROOT / "tests/seventh_event" / name, tree / folder)
    listing = tree / "user/event/list.c"
    listing.write_text(listing.read_text().replace("X(vmem)", "X(vmem) X(spawns)"))
    harness.make(tree, "BUILD=build/lint", "WERROR=-Werror")
    monkeypatch.setattr(harness, "TRACER", tree / "build/lint/tracer")

    assert "vmem, spawns" in harness.tracer("--help").stdout
    result = harness.tracer(
        "-e", "cpu,spawns", "-o", "out.folded", "--", SYSTEM_PYTHON, "-c", WORKLOAD
    )
    assert result.returncode == 0, result.stderr
    assert "spawns: 8 in all" in result.stderr and Path("out.cpu.folded").exists()
    rows = [line.rsplit(" ", 1) for line in Path("out.spawns.folded").read_text().splitlines()]
    for function, count in [("start_threads", 5), ("start_processes", 3)]:
        assert sum(int(value) for stack, value in rows if f";{function};" in stack) == count
