"""Newer distributions build with a newer clang, whose code the verifier sees differently. Such a
build is copied to older kernels too."""

import pytest
from guest import STEADY_CLOCK, messages_of
from harness import BUILD, ROOT, made_once, make, require, require_root, sh

KERNELS = []
MATRIX_KERNELS = ["6.1", "6.12"]
MACHINE = STEADY_CLOCK


def newer_build():
    folder = BUILD / "clang-19"
    require("clang-19")
    return made_once(folder / "tracer", lambda _: make(ROOT, f"BUILD={folder}", "CLANG=clang-19"))


def prepare_guest(kernel, scratch):
    return "step doctor tracer doctor -v", {"/bin/tracer": newer_build()}


def test_the_programs_load_on_older_kernels(results):
    assert messages_of(results, "doctor") == ""
    assert "the programs load" in (results / "doctor.out").read_text()


@pytest.mark.matrix
@pytest.mark.early
def test_the_programs_load_here():
    require_root()
    assert "the programs load" in sh(newer_build(), "doctor", "-v")
