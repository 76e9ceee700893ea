"""A module here gives KERNELS and prepare_guest(), and its tests get each guest's `results`."""

import os
import re
from concurrent.futures import ThreadPoolExecutor

import guest
import pytest


def pytest_generate_tests(metafunc):
    if "results" in metafunc.fixturenames:
        metafunc.parametrize("results", metafunc.module.KERNELS, indirect=True)


@pytest.fixture(scope="session")
def guests(request, tmp_path_factory):
    """One guest runs for each core. A guest that waits for a core charges that to its tracer."""
    tests = [test for test in request.session.items if "results" in test.fixturenames]
    runs = {}
    needed = dict.fromkeys((test.module, test.callspec.params["results"]) for test in tests)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        for module, series in needed:
            try:
                kernel = guest.kernel_image(series)
                script, files = module.prepare_guest(kernel, tmp_path_factory.mktemp("files"))
                output = tmp_path_factory.mktemp("guest")
                run = pool.submit(guest.run, kernel, script, files, output)
            except (pytest.skip.Exception, pytest.fail.Exception) as unavailable:
                run = unavailable
            runs[module, series] = run
    return runs


@pytest.fixture
def results(request, guests):
    run = guests[request.module, request.param]
    if isinstance(run, BaseException):
        raise run
    folder = run.result().files
    assert re.match(rf"{re.escape(request.param)}\D", (folder / "release").read_text())
    kernel_log = (folder / ".dmesg").read_text(errors="replace")
    assert not re.search(r"WARNING: |BUG: |Oops|Call Trace", kernel_log), kernel_log
    return folder
