"""Where the names of native frames come from."""

import os
import re
import shutil
from pathlib import Path

import pytest
from harness import WORKLOADS, assert_most, build, line_of, reaches_root, record, require, sh

DEEP = ["./program", "deep", 3]


def split_debug_file(*flags):
    shutil.copy(build("frames.c", "-g", *flags), "program")
    sh("objcopy", "--only-keep-debug", "--compress-debug-sections", "program", "program.debug")
    sh("strip", "program")


def assert_named_with_lines(profile):
    assert profile.share("main", "recurse", "leaf", "burn") > 0.9
    frame = profile.having("leaf", "burn")[0].frame("leaf")
    assert frame.file == str(WORKLOADS / "frames.c")
    assert frame.line == line_of(frame.file, "burn(seconds);")


def test_a_stripped_function_is_one_frame_named_by_its_start():
    program = build("frames.c")
    starts = {
        name: int(address, 16)
        for address, name in re.findall(r"(\w+) [tT] (\w+)", sh("nm", program))
    }
    sh("strip", program, "-o", "program")
    profile = record(DEEP)
    expected = [f"program+{starts[name]:#x}" for name in ("main", "recurse", "leaf")]
    assert_most(profile.samples, lambda s: s.has(*expected) and reaches_root(s), 0.98)


def test_a_file_without_section_headers_still_unwinds():
    image = bytearray(build("frames.c").read_bytes())
    image[40:48], image[60:64] = bytes(8), bytes(4)
    Path("program").write_bytes(image)
    Path("program").chmod(0o755)
    assert_most(record(DEEP).samples, reaches_root)


@pytest.mark.parametrize("flags", [(), ("-Wl,--build-id=none",)], ids=["build-id", "checksum"])
def test_a_debug_link(flags):
    split_debug_file(*flags)
    sh("objcopy", "--add-gnu-debuglink=program.debug", "program")
    assert_named_with_lines(record(DEEP))


def test_a_debug_file_of_another_build_is_not_used():
    split_debug_file()
    sh("objcopy", "--add-gnu-debuglink=program.debug", "program")
    sh("objcopy", "--only-keep-debug", build("shares.c", "-g"), "program.debug")
    names = record(DEEP).names()
    assert any(name.startswith("program+0x") for name in names) and "main" not in names


def test_a_debug_file_by_build_id_in_the_targets_own_mounts():
    split_debug_file()
    build_id = re.search(r"Build ID: (\w+)", sh("readelf", "-n", "program"))[1]
    folder = Path("debug/.build-id", build_id[:2])
    folder.mkdir(parents=True)
    Path("program.debug").rename(folder / f"{build_id[2:]}.debug")
    script = "mount --bind debug /usr/lib/debug && exec ./program deep 3"
    assert_named_with_lines(record(["unshare", "--mount", "sh", "-c", script]))


def test_dwarf_that_dwz_moved_to_a_shared_file():
    shutil.copy(build("frames.c", "-g"), "program")
    shutil.copy("program", "twin")
    sh(require("dwz"), "-m", "shared.debug", "program", "twin")
    assert_named_with_lines(record(DEEP))


def test_mini_debug_info():
    split_debug_file()
    sh("objcopy", "--strip-debug", "program.debug")
    sh("xz", "program.debug")
    sh("objcopy", "--add-section", ".gnu_debugdata=program.debug.xz", "program")
    assert record(DEEP).share("main", "recurse", "leaf") > 0.95


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_cpp_names_lines_and_inlined_functions(compiler):
    source = WORKLOADS / "names.cpp"
    names = ["shapes::Grid<int>::solve", "shapes::Grid<int>::relax"]
    profile = record([build("names.cpp", "-g", compiler=compiler)])
    assert profile.share("main", *names, "burn") > 0.9
    for sample in profile.having(*names, "burn"):
        solve, relax = (sample.frame(name) for name in names)
        assert (solve.file, solve.line) == (str(source), line_of(source, "line in solve"))
        assert (relax.file, relax.line) == (str(source), line_of(source, "line in relax"))
        assert solve.first_line == line_of(source, "void solve")


@pytest.mark.parametrize("flags", [(), ("-Csymbol-mangling-version=v0",)], ids=["default", "v0"])
def test_rust_names(flags):
    profile = record([build("names.rs", *flags)])
    expected = {"names::shapes::Grid::solve", "<names::shapes::Grid>::solve"}
    assert_most(profile.samples, lambda s: expected & set(s.names) and s.has("names::main"), 0.95)


def test_debug_sections_that_inflate_too_far_are_left_with_a_warning():
    Path("zeros").write_bytes(bytes(8 << 20))
    sh("objcopy", "--add-section", ".debug_pubtypes=zeros", build("frames.c", "-g"), "program")
    sh("objcopy", "--compress-debug-sections=zlib", "program")
    profile = record(["./program", "deep", 3])
    assert profile.messages.count("inflate too far") == 1
    assert {s.frame("leaf").line for s in profile.having("main", "leaf")} == {0}


def test_a_file_that_is_mostly_holes_is_left_with_a_warning():
    shutil.copy(build("frames.c"), "program")
    os.truncate("program", 300 << 20)
    profile = record(["./program", "deep", 3])
    assert profile.messages.count("or it is too large") == 1
    assert profile.count > 100 and not profile.having("leaf")
