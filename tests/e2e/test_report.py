"""`tracer report`: merging, comparing, converting, and files that it must refuse."""

import codecs
import gzip
import os
import pwd
import re
import shutil
import struct
import tempfile
import zlib
from pathlib import Path

import pytest
from harness import (
    CACHE,
    SYSTEM_PYTHON,
    TRACER,
    WORKLOADS,
    Profile,
    build,
    record,
    require,
    require_root,
    sh,
)
from reporting import contents, folded_counts, message, pprof, report, varint, write_pprof

CLEAN = "main;größe 😀 2\nmain;work 30\nmain;work;read_[k] 5\n"
SMALL = pprof([("main;work", [7])])
PACKED = gzip.compress(SMALL)


def test_our_own_files_lose_nothing_and_add_up():
    script = record([SYSTEM_PYTHON, WORKLOADS / "python_shares.py", 0.2], "-o", "recorded.folded")
    os.rename("out.pb.gz", "script.pb.gz")
    summary = report("script.pb.gz", "-o", "copy.pb.gz", "-o", "copy.folded").stdout
    copy = Profile("copy.pb.gz")
    assert contents(copy) == contents(script)
    for key in ("types", "mappings", "period", "period_type", "default_type", "time", "duration"):
        assert copy.raw[key] == script.raw[key]
    assert Path("copy.folded").read_text() == Path("recorded.folded").read_text()
    shown = float(re.search(r"([\d.]+)%  large  python_shares.py, from line 12", summary)[1])
    assert shown == pytest.approx(100 * script.share("large"), abs=0.06)
    assert re.search(r"%  première$", summary, re.M)

    native = record([build("shares.c", "-g"), 0.1])
    report("script.pb.gz", "-o", "sum.pb.gz", "out.pb.gz", "script.pb.gz")
    merged = Profile("sum.pb.gz")
    assert contents(merged) == contents(script, native, script)
    assert merged.raw["duration"] == 2 * script.raw["duration"] + native.raw["duration"]
    files = [mapping["File"] for mapping in merged.raw["mappings"]]
    assert len(files) == len(set(files))


def test_it_needs_no_privilege():
    require_root()
    nobody = pwd.getpwnam("nobody")
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o777)
        command = [shutil.copy(TRACER, folder), "report", "-", "-o", "out.svg"]
        as_nobody = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        assert "samples: 37" in sh(*command, input=CLEAN, cwd=folder, **as_nobody)
        assert Path(folder, "out.svg").stat().st_uid == nobody.pw_uid


@pytest.mark.parametrize(
    "variant",
    [
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.replace("\n", "\r").encode(),
        CLEAN.encode("utf-8-sig"),
        b"".join(line.encode("utf-8-sig") for line in CLEAN.splitlines(True)),
        CLEAN.replace("\n", "\r\n").encode("utf-16"),
        codecs.BOM_UTF16_BE + CLEAN.encode("utf-16-be"),
        ("\n" + CLEAN.replace("\n", " \n\n \t\n")).encode(),
        CLEAN.replace(" 30", "\t30.0").encode(),
        CLEAN.replace(" 30", " 10\nmain;work 20").encode(),
        gzip.compress(CLEAN.encode()[:20]) + gzip.compress(CLEAN.encode()[20:]),
        f"# austin: 3.7.0\n# interval: 100\n\n{CLEAN}\n  #duration: 1000\n# end".encode(),
    ],
    ids="crlf cr bom joined utf-16le utf-16be blank-lines tab repeated gzip comments".split(),
)
def test_folded_files_read_like_clean_ones(variant):
    Path("in").write_bytes(variant)
    result = report("in", "-o", "-", "--format", "folded")
    assert result.stdout == CLEAN and "warning" not in result.stderr


def test_counts_with_fractions():
    text = "#0 frame;a 2\nmain;a 0.25\nmain;b 1.5\n"
    assert "samples: 3.75" in report("-", "-o", "out.pb.gz", input=text).stdout
    assert report("out.pb.gz", "-o", "-", "--format", "folded").stdout == text
    report("out.pb.gz", "-", "-o", "sum.folded", input="main;a 3\n")
    assert "main;a 3.25\n" in Path("sum.folded").read_text()


@pytest.mark.parametrize(
    "data",
    [b"heap profile: 1: 8 [1: 8] @ heap/1024\n", struct.pack("8Q", 0, 3, 0, 10000, 0, 0, 1, 0)],
    ids=["text", "binary"],
)
def test_pprofs_older_formats_name_their_remedy(data):
    Path("old.prof").write_bytes(data)
    assert "pprof -proto" in report("old.prof", status=1).stderr


def test_a_last_line_that_may_be_cut_is_read_with_a_warning():
    result = report("-", input=CLEAN.rstrip())
    assert "samples: 37" in result.stdout and "without a newline" in result.stderr


def test_folded_stacks_go_through_pprof_unchanged():
    report("-", "-o", "out.pb.gz", input=CLEAN)
    assert Profile("out.pb.gz").sum("samples", "main", "work") == 35
    assert report("out.pb.gz", "-o", "-", "--format", "folded").stdout == CLEAN


def test_memory_is_charged_to_the_allocators_caller():
    write_pprof("heap", [("main;grow;malloc", [4096])], ["inuse_space/bytes"], file="")
    assert re.search(r"4.0 KiB 100.0% +4.0 KiB 100.0%  grow$", report("heap").stdout, re.M)


def test_functions_of_one_name_in_two_files_stay_apart():
    summary = report("-", input="run (a.py:1) 1\nrun (a.py:2) 2\nrun (b.py:1) 4\n").stdout
    assert re.findall(r"^ +(\d+) .* run  (\S+)$", summary, re.M) == [("4", "b.py"), ("3", "a.py")]


def test_a_recording_without_samples_is_no_error():
    Path("idle.folded").touch()
    result = report("idle.folded", "-o", "out.svg")
    assert "samples: 0" in result.stdout and "idle.folded has no samples" in result.stderr
    assert "No samples" in Path("out.svg").read_text()


def assert_refused(cause, *arguments):
    before = set(os.listdir())
    result = report(*arguments, "-o", "out.html", status=1)
    assert result.stdout == "" and result.stderr.count("\n") == 1
    assert cause in result.stderr.partition("; ")[0] and "; " in result.stderr, result.stderr
    assert set(os.listdir()) == before


def inlined(depth, stack_count):
    """A few bytes that stand for `stack_count` stacks of `depth` frames."""
    lines = [(4, message((1, 1)))] * depth
    samples = (
        (2, message((1, 99), (2, 1), (3, message((1, 1), (3, number)))))
        for number in range(stack_count)
    )
    return SMALL + message((4, message((1, 99), *lines)), *samples)


REFUSED = {
    "empty": (b"", "it is empty"),
    "cut gzip": (PACKED[:-12], "truncated"),
    "no checksum": (PACKED[:-4], "truncated"),
    "wrong checksum": (PACKED[:-8] + bytes(4) + PACKED[-4:], "damaged"),
    "bytes after gzip": (PACKED + b"junk", "damaged"),
    "cut pprof": (gzip.compress(SMALL[:-3]), "truncated"),
    "huge length": (SMALL + b"\x12" + varint(2**62), "truncated"),
    "no location": (SMALL + message((2, message((1, 9), (2, 1)))), "location is missing"),
    "no string": (SMALL + message((5, message((1, 9), (2, 99)))), "string is missing"),
    "id twice": (SMALL + message((5, message((1, 1)))), "used twice"),
    "too many values": (pprof([("main", [1, 2])]), "sample is malformed"),
    "negative": (pprof([("main", [-1])]), "negative"),
    "overflow": (pprof([("a", [2**62]), ("b", [2**62])]), "63 bits"),
    "many types": (pprof([], [f"t{n}/count" for n in range(17)]), "limit of 16"),
    "deep": (inlined(65537, 1), "limit of 65,536"),
    "many frames": (inlined(65536, 1600), "limit of 100,000,000"),
    "deep folded": (b"a;" * 70000 + b"b 1\n", "limit of 65,536"),
    "cut folded": (b"main;work 3\n\r\nmain;wo", "line 3 does not end in a count"),
    "zeroed folded": (b"main;work 3\n" + bytes(100), "damaged"),
    "cut utf-16": (CLEAN.encode("utf-16")[:-1], "truncated"),
    "two points": (b"main 1.5.0\n", "line 1 has a count that is no number"),
    "two counts": (b"main 1 2\nmain;work 3 4\n", "two counts"),
    "a page": (b"<!DOCTYPE html>\n", "no profile"),
    "a program": (Path("/bin/true").read_bytes(), "no profile"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_bad_file_is_refused(name):
    data, cause = REFUSED[name]
    Path("good").write_bytes(PACKED)
    Path("bad").write_bytes(data)
    assert_refused(cause, "good", "--base", "bad")


def test_input_without_end_is_refused_at_the_limit():
    packer = zlib.compressobj(wbits=31)
    head = packer.compress(bytes(1 << 20)) + packer.flush(zlib.Z_FULL_FLUSH)
    mebibyte = packer.compress(bytes(1 << 20)) + packer.flush(zlib.Z_FULL_FLUSH)
    Path("bomb.pb.gz").write_bytes(head + mebibyte * 50000)
    assert_refused("inflates past the limit of 512 MiB", "bomb.pb.gz")
    assert_refused("larger than the limit of 512 MiB", "/dev/zero")


def test_files_that_cannot_be_used_together():
    write_pprof("cpu", [("main", [2**62])])
    write_pprof("heap", [("main", [1])], ["inuse_space/bytes"])
    assert_refused("heap has inuse_space/bytes, and the files before it have cpu", "cpu", "heap")
    assert_refused("63 bits", "cpu", "cpu")
    assert_refused("No such file", "cpu", "missing")
    assert_refused("Is a directory", ".")
    assert_refused("no sample type 'wall'", "cpu", "--sample-type", "wall")


def test_an_input_is_never_overwritten():
    Path("all.pb.gz").write_bytes(PACKED)
    assert "also an input" in report("all.pb.gz", "-o", "./all.pb.gz", status=1).stderr
    assert Path("all.pb.gz").read_bytes() == PACKED


def test_only_shared_sample_types_are_kept_and_that_is_said():
    write_pprof("both", [("main;work", [3, 3000])], ["samples/count", "cpu/nanoseconds"])
    result = report("both", "-", "-o", "out.folded", input=CLEAN)
    assert "only the sample types that they share" in result.stderr
    assert "what these files count, and at what rate, is unknown" in result.stdout
    assert folded_counts("out.folded")["main", "work"] == 33
    assert re.search(r"^ +33 +82.5% +38 +95.0%  work", result.stdout, re.M)


def test_choice_of_sample_type_and_groups_by_any_label():
    samples = [("a", [1, 2048], {"route": "/x"}), ("b", [5, 1024])]
    write_pprof("heap", samples, ["objects/count", "space/bytes"])
    assert "space: 3.0 KiB" in report("heap").stdout and os.listdir() == ["heap"]
    result = report(
        "heap", "--sample-type=objects", "--group-by=route", "-o", "-", "--format=folded"
    )
    assert result.stdout == "[no route];b 5\n[route: /x];a 1\n"
    assert "no sample has the label 'rout'" in report("heap", "--group-by=rout").stderr


@pytest.fixture
def two_versions():
    """Between them the program moved to another folder, and its functions to other lines."""
    old = [("main;parse", [400]), ("main;same", [100]), ("main;dropped", [500])]
    new = [("main;parse", [1200]), ("main;same", [100]), ("main;added", [700])]
    write_pprof("old", old, ["cpu/milliseconds"], file="/v1/app.py", first_line=10)
    new = [(stack, [value * 1000]) for stack, (value,) in new]
    write_pprof("new", new, ["CPU/microseconds"], file="/v2/app.py", first_line=20)


def test_the_table_of_changes(two_versions):
    lines = [" ".join(line.split()) for line in report("new", "--base=old").stdout.splitlines()]
    assert lines[1] == "CPU: 1.00 s before, 2.00 s after, +1.00 s (+100.0%)"
    assert lines[4:] == [
        "400.0 ms 1.20 s +800.0 ms +200.0% +800.0 ms parse app.py, from line 20",
        "0 700.0 ms +700.0 ms new +700.0 ms added app.py, from line 20",
        "500.0 ms 0 -500.0 ms gone -500.0 ms dropped app.py, from line 10",
        "0 0 0 same +1.00 s main app.py, from line 20",
    ]
    assert "no function changed" in report("new", "--base=new").stdout


def test_a_base_scaled_to_the_same_total():
    Path("old").write_text("a 1\nb 1\nc 1\n")
    report("-", "--base=old", "--normalize", "-o", "out.folded", input="a 6\nd 4\n")
    assert Path("out.folded").read_text() == "a 3 6\nb 4 0\nc 3 0\nd 0 4\n"


def test_go_tool_pprof_reads_a_comparison_as_its_own(two_versions):
    report("new", "--base=old", "-o", "out.pb.gz")
    top = sh(require("go"), "tool", "pprof", "-top", "out.pb.gz", env={"HOME": str(CACHE)})
    assert re.search(r"^ +800ms +80.00% .* parse$", top, re.M), top
    assert re.search(r"^ +-500ms +50.00% .* dropped$", top, re.M)
    assert_refused("a comparison", "out.pb.gz")
