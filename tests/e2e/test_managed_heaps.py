"""-e heap in the heaps of Java and Go, against their own counters."""

from pathlib import Path

import go
import pytest
from harness import WORKLOADS, record
from java import JDKS, java
from memory_truth import AT_ANY_COST
from test_go import VERSIONS

CLASSES = {"orders": "Allocates$Order", "buffers": "byte[]", "tables": "long[]"}


@pytest.mark.everyday("11", "25")
@pytest.mark.parametrize("version", JDKS)
def test_javas_allocations_by_stack_and_class(version):
    flags = ["-e", "heap", "-o", "out.folded", "--group-by", "class"]
    profile = record(java(version, "Allocates", "-Xmx256m", "-XX:+UseG1GC"), *flags)
    assert "[class: Allocates$Order];" in Path("out.folded").read_text()
    assert profile.raw["default_type"] == "alloc_space"
    for name, size in profile.truth.items():
        path = ["Allocates.main", f"Allocates.{name}", CLASSES[name]]
        found = profile.sum("alloc_space", *path, **{"class": CLASSES[name]})
        assert found == pytest.approx(size, rel=0.1), profile.messages
    assert profile.sum("alloc_objects", "Allocates$Order") == pytest.approx(20e6, rel=0.1)
    assert profile.sum("inuse_space", "Allocates$Order") == 0


@pytest.mark.everyday("system", "1.26")
@pytest.mark.parametrize("version", VERSIONS)
def test_gos_allocations_by_stack(version):
    program = go.build(version, WORKLOADS / "go_allocates.go")
    profile = record([program, 3000], "-e", "heap", *AT_ANY_COST)
    for name, size in profile.truth.items():
        found = profile.sum("alloc_space", "main.main", name)
        assert found == pytest.approx(size, rel=0.1), profile.messages
    assert profile.sum("alloc_space") == pytest.approx(sum(profile.truth.values()), rel=0.02)
    assert profile.sum("alloc_objects", "main.orders") == pytest.approx(3e6, rel=0.1)
