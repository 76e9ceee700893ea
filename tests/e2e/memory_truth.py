"""Compares memory profiles with what the workloads say of themselves."""

import re
from pathlib import Path

import pytest
from harness import MIB

GROWTH, RESIDENT = "resident_growth", "resident_space"
# For a workload that does nothing but fault or map, which the default bound would not follow.
AT_ANY_COST = ["--max-overhead", "100%"]
HEAP_TYPES = ["alloc_objects", "alloc_space", "inuse_objects", "inuse_space"]


def heap_counts(profile, names):
    return {name: [profile.sum(kind, name) for kind in HEAP_TYPES] for name in names}


def totals(profile, *names, **labels):
    return tuple(
        profile.sum(f"{kind}_space", *names, **labels) for kind in ("reserved", "committed")
    )


def assert_equals_proc(profile, truth):
    assert totals(profile, pid=truth["pid"]) == (truth["reserved"], truth["committed"])


def assert_growth_is_charged(profile, truth):
    """A function may gain or lose one stretch of 512 KiB at each end."""
    for name in ("small_pages", "huge_pages", "shared_pages", "populated", "by_the_kernel"):
        assert truth[name] >= 32 * MIB
        assert profile.sum(GROWTH, "main", name) == pytest.approx(truth[name], abs=1.1 * MIB), name
    assert profile.sum(GROWTH, "only_read") <= MIB
    assert profile.sum(GROWTH, "racing") == pytest.approx(256 * MIB, rel=0.02)
    assert profile.sum(RESIDENT, "racing") <= MIB
    for name in set(truth) - {"in_huge_pages"}:
        stays = profile.sum(RESIDENT, "main", name)
        assert stays == pytest.approx(truth[name], abs=1.1 * MIB), name


def mapped(pid):
    areas = re.findall(
        r"^(\w+)-(\w+) (...)(?!.*vsyscall)", Path(f"/proc/{pid}/maps").read_text(), re.M
    )
    sizes = [(int(end, 16) - int(start, 16), access != "---") for start, end, access in areas]
    return sum(size for size, _ in sizes), sum(size for size, is_open in sizes if is_open)


def category(profile, name, prefix=""):
    return tuple(
        profile.sum(f"{prefix}{kind}_space", category=name) for kind in ("reserved", "committed")
    )
