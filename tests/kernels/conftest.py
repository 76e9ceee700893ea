"""A module here gives KERNELS and prepare_guest(), and its tests get each guest's `results`.
It may give a MACHINE from guest.py, and MATRIX_KERNELS, which run only with --all.
Its RUNNER is guest.py unless it names another."""

import re

import guest
import pytest


def machine_of(module):
    return getattr(module, "MACHINE", guest.TWO_CPUS)


def pytest_generate_tests(metafunc):
    module = metafunc.module

    def case(series, *marks):
        # A group runs in one process. Guests with two CPUs take turns, as each needs two cores.
        is_alone = metafunc.definition.get_closest_marker("alone")
        takes_turns = machine_of(module) == guest.TWO_CPUS and not is_alone
        group = pytest.mark.xdist_group("two-cpus" if takes_turns else module.__name__ + series)
        return pytest.param(series, marks=[group, pytest.mark.early, *marks])

    if "results" in metafunc.fixturenames:
        more = [case(name, pytest.mark.matrix) for name in getattr(module, "MATRIX_KERNELS", [])]
        cases = [*map(case, module.KERNELS), *more]
        metafunc.parametrize("results", cases, indirect=True, scope="module")


@pytest.fixture(scope="module")
def results(request, tmp_path_factory):
    runner = getattr(request.module, "RUNNER", guest)
    kernel = runner.kernel_image(request.param)
    script, files = request.module.prepare_guest(kernel, tmp_path_factory.mktemp("files"))
    output = tmp_path_factory.mktemp("guest")
    folder = runner.run(kernel, script, files, output, machine_of(request.module)).files
    series = request.param.partition("-")[0]
    assert re.match(rf"{re.escape(series)}\D", (folder / "release").read_text())
    kernel_log = (folder / ".dmesg").read_text(errors="replace")
    assert not re.search(r"WARNING: |BUG: |Oops|Call Trace", kernel_log), kernel_log
    return folder
