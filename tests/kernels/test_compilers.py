"""Newer distributions build with a newer clang, whose code the verifier sees differently."""

import pytest
from harness import BUILD, ROOT, make, require, require_root, sh


@pytest.mark.matrix
@pytest.mark.early
def test_the_programs_load_when_a_newer_clang_builds_them():
    require_root()
    folder = BUILD / "clang-19"
    require("clang-19")
    make(ROOT, f"BUILD={folder}", "CLANG=clang-19")
    assert "the programs load" in sh(folder / "tracer", "doctor", "-v")
