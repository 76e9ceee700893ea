"""Newer distributions build with a newer clang, whose code the verifier sees differently."""

import subprocess

from harness import BUILD, ROOT, require, require_root, sh


def test_the_programs_load_when_a_newer_clang_builds_them():
    require_root()
    folder = BUILD / "clang-19"
    make = ["make", "-s", "-j2", "-C", ROOT, f"BUILD={folder}", f"CLANG={require('clang-19')}"]
    subprocess.run([*make, "CFLAGS=-O0"], check=True)
    assert "the programs load" in sh(folder / "tracer", "doctor", "-v")
