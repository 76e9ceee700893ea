"""As test_arm64_runtimes.py, with the runtimes of Debian 13."""

import arm64
import pytest
import test_arm64_runtimes as older
from guest import STEADY_CLOCK
from test_arm64_runtimes import test_node, test_php, test_ruby  # noqa: F401

KERNELS = []
MATRIX_KERNELS = ["6.12"]
MACHINE = STEADY_CLOCK
RUNNER = arm64
JDKS = [21, 25]


def prepare_guest(kernel, scratch):
    steps = [older.ATTACHING, older.common_steps("php8.4"), *map(older.java_steps, JDKS)]
    return "".join(steps), older.common_files("trixie")


@pytest.mark.parametrize("version", JDKS)
def test_java(results, version):
    older.assert_java(results, version)
