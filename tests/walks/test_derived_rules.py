"""Code with no unwind tables has the right callers at each of its instructions."""

import pytest
from harness import build
from stepping import assert_native_stacks, step_through

NO_TABLES = ["-fno-asynchronous-unwind-tables", "-fno-unwind-tables"]
BUILDS = {
    "gmp": ("gcc", "-DWITH_GMP", "-lgmp"),
    "openssl": ("gcc", "-DWITH_OPENSSL", "-lcrypto"),
    "musl": ("musl-gcc",),
    "musl-static-stripped": ("musl-gcc", "-static", "-s", *NO_TABLES),
    "clang-stripped": ("clang", "-lm", "-s", *NO_TABLES),
    "landing-pads": ("gcc", "-lm", "-s", "-fcf-protection", *NO_TABLES),
    "unoptimised": ("gcc", "-lm", "-O0", "-fno-omit-frame-pointer", *NO_TABLES),
}


@pytest.mark.everyday("openssl", "musl-static-stripped", "clang-stripped")
@pytest.mark.parametrize("name", BUILDS)
def test_each_instruction(name):
    compiler, *flags = BUILDS[name]
    _, runs = step_through(build("steps/assembly.c", *flags, compiler=compiler))
    assert_native_stacks(runs)
    cut = sum(run["steps"] for run in runs if run["native"] == "cut")
    assert cut <= 0.01 * sum(run["steps"] for run in runs)
