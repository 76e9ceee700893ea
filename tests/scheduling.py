"""Which cases run, in what order, and beside what. docs/testing.md explains the marks."""

import contextlib
import fcntl
import os
import signal
from fnmatch import fnmatchcase

import pytest
from harness import BUILD

MARKS = [
    "everyday(*patterns): only the cases with such ids run without --all",
    "matrix: this case runs only with --all",
    "early: takes long, so it starts before the others",
    "alone: no other test runs meanwhile",
]


def pytest_addoption(parser):
    parser.addoption("--all", action="store_true", help="run every case, not the everyday ones")


def pytest_configure(config):
    for mark in MARKS:
        config.addinivalue_line("markers", mark)


def is_everyday(test):
    mark = test.get_closest_marker("everyday")
    if mark:
        return any(fnmatchcase(test.callspec.id, pattern) for pattern in mark.args)
    return not test.get_closest_marker("matrix")


@pytest.hookimpl(hookwrapper=True)
def pytest_pycollect_makeitem(collector, name):
    """Refuses a mark that names no case, which would take a test out of CI unnoticed."""
    cases = (yield).get_result()
    mark = isinstance(cases, list) and cases and cases[0].get_closest_marker("everyday")
    if mark:
        ids = [case.callspec.id for case in cases]
        matches = [any(fnmatchcase(case, pattern) for case in ids) for pattern in mark.args]
        if not matches or not all(matches):
            raise collector.CollectError(f"{name}: everyday{mark.args} must choose from {ids}")


def turn_of(test):
    return 2 if test.get_closest_marker("alone") else 0 if test.get_closest_marker("early") else 1


@pytest.hookimpl(hookwrapper=True)
def pytest_collection_modifyitems(config, items):
    if not config.getoption("all"):
        config.hook.pytest_deselected(items=[test for test in items if not is_everyday(test)])
        items[:] = filter(is_everyday, items)
    yield
    items.sort(key=turn_of)


def signal_background(number):
    """Reaches the linter that .ci/run has beside the tests, unless that has finished."""
    group = os.environ.get("TRACER_BACKGROUND_GROUP")
    if group:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(int(group), number)


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_runtest_protocol(item):
    is_alone = item.get_closest_marker("alone")
    with open(BUILD / "tests.lock", "a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX if is_alone else fcntl.LOCK_SH)
        if is_alone:
            signal_background(signal.SIGSTOP)
        yield
        if is_alone:
            signal_background(signal.SIGCONT)
