"""A module here gives KERNELS and prepare_guest(), and its tests get each guest's `results`.
With --all, they also run under the module's MATRIX_KERNELS."""

import re

import guest
import pytest


def pytest_generate_tests(metafunc):
    def in_one_process(series, *marks):
        group = pytest.mark.xdist_group(f"{metafunc.module.__name__}-{series}")
        return pytest.param(series, marks=[group, pytest.mark.early, *marks])

    if "results" in metafunc.fixturenames:
        guests = [in_one_process(series) for series in metafunc.module.KERNELS]
        for series in getattr(metafunc.module, "MATRIX_KERNELS", []):
            guests.append(in_one_process(series, pytest.mark.matrix))
        metafunc.parametrize("results", guests, indirect=True, scope="module")


@pytest.fixture(scope="module")
def results(request, tmp_path_factory):
    kernel = guest.kernel_image(request.param)
    script, files = request.module.prepare_guest(kernel, tmp_path_factory.mktemp("files"))
    folder = guest.run(kernel, script, files, tmp_path_factory.mktemp("guest")).files
    assert re.match(rf"{re.escape(request.param)}\D", (folder / "release").read_text())
    kernel_log = (folder / ".dmesg").read_text(errors="replace")
    assert not re.search(r"WARNING: |BUG: |Oops|Call Trace", kernel_log), kernel_log
    return folder
