"""As test_arm64_runtimes.py, with the runtimes of Debian 13."""

import arm64
import java
import pytest
import test_arm64_runtimes as older
import test_cpython
from guest import STEADY_CLOCK
from test_arm64_runtimes import test_node, test_php, test_ruby  # noqa: F401
from test_hotspot import assert_virtual_threads

KERNELS = []
MATRIX_KERNELS = ["6.12"]
MACHINE = STEADY_CLOCK
RUNNER = arm64
JDKS = [21, 25]


def prepare_guest(kernel, scratch):
    steps = [older.ATTACHING, older.common_steps("php8.4"), *map(older.java_steps, JDKS)]
    steps += [f'attach python "" python3.13 -S -B {test_cpython.FRAMES} shapes /plugin.so\n']
    for version in JDKS:
        command = f"/usr/lib/jvm/java-{version}-openjdk-arm64/bin/java -XX:+UseSerialGC -Xshare:off"
        steps += [f'attach virtual{version} "" {command} -Xmn8m -cp /virtual Virtual 80\n']
    virtual = java.compiled("Virtual", java.jdk("21"))[1]
    return "".join(steps), {
        **older.common_files("trixie"),
        "/virtual": virtual,
        "/plugin.so": arm64.build("plugin.c", "-shared", "-fPIC"),
        test_cpython.FRAMES: test_cpython.FRAMES,
    }


def test_python(results):
    test_cpython.assert_shapes(older.recorded(results, "python"))


@pytest.mark.parametrize("version", JDKS)
def test_java(results, version):
    older.assert_java(results, version)


@pytest.mark.parametrize("version", JDKS)
def test_virtual_threads(results, version):
    assert_virtual_threads(older.recorded(results, f"virtual{version}"))
