"""Code whose unwind rules are unusual or missing, and code that no plain ELF file backs."""

import os
import re
import shutil
import zipfile
from pathlib import Path

import pytest
from harness import WORKLOADS, assert_most, build, record, require, sh, total

NO_TABLES = ["-fno-asynchronous-unwind-tables", "-fno-unwind-tables"]
# The program calls _exit(), as the C library's code for a normal exit has no unwind rules.
NESTED = """
#include "workload.h"
#include <unistd.h>
KEEP void inner(void) { char room[100]; __asm__ volatile("" :: "r"(room)); burn(0.15); }
KEEP void outer(void) { inner(); NO_TAIL_CALL(); }
int main(void) { wait_for_start(); outer(); _exit(0); }
"""


def odd(*words):
    return record([build("odd_code.c"), *words])


def compile_nested(*flags, compiler="gcc"):
    Path("nested.c").write_text(NESTED)
    sh(require(compiler), "-O2", f"-I{WORKLOADS}", "nested.c", "-o", "nested", *flags)
    return "./nested"


def has_derived_rules(profile):
    return bool(re.search(r"nested: \d+ rows derived", profile.messages))


def assert_whole(profile, *names):
    assert_most(profile.having(names[-1]), lambda s: s.has("_start", "main", *names), share=1)


def test_a_frame_that_is_kept_in_any_register():
    assert_whole(odd("r12"), "keeps_frame_in_r12", "clobbers_r12")


def test_a_fiber_ends_at_its_own_root():
    samples = odd("fiber").having("in_fiber")
    assert_most(samples, lambda s: s.names[:2] == ["__start_context", "in_fiber"], share=1)


def test_a_guessed_caller_that_made_no_such_call_is_marked():
    profile = odd("false-frame")
    samples = profile.having("has_false_frame")
    assert_most(samples, lambda s: s.names[:2] == ["[unwind failed]", "has_false_frame"], share=1)
    assert " 0 incomplete" not in profile.messages


def test_code_after_a_symbol_without_a_size_does_not_take_its_name():
    profile = odd("no-size")
    nameless = [s for s in profile.having("main") if s.names[-1].startswith("odd_code+0x")]
    assert total(nameless) >= 20
    assert_whole(profile, "has_no_size")


def test_code_in_a_memfd_takes_its_perf_map():
    profile = odd("memfd")
    os.remove(f"/tmp/perf-{profile.pid}.map")
    assert_whole(profile, "compiled")
    assert "warning" not in profile.messages


def test_code_that_was_moved_to_anonymous_memory():
    profile = odd("moved")
    assert_whole(profile, "moved")
    assert "[anonymous code]" not in profile.names()


def test_a_library_that_is_mapped_from_inside_an_archive():
    Path("inner.c").write_text('void packed(long n) { while (n--) __asm__ volatile(""); }')
    sh("gcc", "-O2", "-shared", "inner.c", "-o", "inner.so")
    address = int(re.search(r"(\w+) T packed", sh("nm", "inner.so"))[1], 16)
    entry = zipfile.ZipInfo("inner.so")
    entry.extra = bytes(8192 - 30 - len(entry.filename))
    with zipfile.ZipFile("app.zip", "w") as archive:
        archive.writestr(entry, Path("inner.so").read_bytes())
    assert_whole(odd("archive", "app.zip", 8192 + address), "packed")


@pytest.mark.parametrize("flags", ["-g", "-g -gz", "-O2", "-static"])
def test_a_program_without_eh_frame(flags):
    """The first two have .debug_frame."""
    program = compile_nested(*NO_TABLES, *flags.split())
    profile = record([program], "-v")
    assert_whole(profile, "outer", "inner")
    assert has_derived_rules(profile) == ("-g" not in flags)


def test_rules_that_only_the_debug_file_has():
    program = compile_nested(*NO_TABLES, "-g")
    sh("objcopy", "--only-keep-debug", program, "nested.debug")
    sh("objcopy", "--strip-all", "--add-gnu-debuglink=nested.debug", program)
    profile = record([program], "-v")
    assert_whole(profile, "outer", "inner")
    assert not has_derived_rules(profile)


def test_entries_after_a_terminator_in_the_middle():
    """BOLT describes the functions that it has left alone there."""
    program = compile_nested("-Wl,-q", "-fno-reorder-blocks-and-partition")
    bolt = require(str(max(Path("/usr/lib").glob("llvm-*/bin/llvm-bolt"), default="llvm-bolt")))
    sh(bolt, program, "-o", "bolted", "-lite=0", "-skip-funcs=outer")
    shutil.move("bolted", program)
    profile = record([program], "-v")
    assert_whole(profile, "outer", "inner")
    assert not has_derived_rules(profile)


def test_a_signal_handler_under_musl():
    Path("handler.c").write_text(
        '#include "workload.h"\n#include <signal.h>\n'
        "KEEP void handler(int number) { burn(0.15); }\n"
        "int main(void) { wait_for_start(); signal(SIGUSR1, handler); raise(SIGUSR1); }"
    )
    sh(require("musl-gcc"), "-O2", f"-I{WORKLOADS}", "handler.c", "-o", "handler")
    assert_whole(record(["./handler"]), "raise", "handler")
