"""Java on HotSpot: every JDK against its own stack traces and clocks."""

import pytest
from harness import WORKLOADS, assert_most, build, line_of, reaches_root, record, total
from java import JDKS, java, jdk
from scripts import assert_stacks_are, record_midway

SOURCE = WORKLOADS / "Shapes.java"
WORKER = "a worker with a long name, 作業者"


def with_library():
    headers = [f"-I{jdk('17')}/include", f"-I{jdk('17')}/include/linux"]
    library = build("through_c.c", "-shared", "-fPIC", *headers)
    return f"-Dlibrary={library}"


@pytest.mark.everyday("11", "25")
@pytest.mark.parametrize("version", JDKS)
def test_stacks_equal_javas_own(version):
    profile = record(
        [*java(version, "Shapes", "-Xbatch", with_library()), "shapes"],
        "--frames",
        "script",
    )
    assert_shapes(profile)


def assert_shapes(profile):
    assert len(profile.truth) == 8
    assert_stacks_are(
        profile,
        [[tuple(call) for call in stack] for stack in profile.truth],
        lambda frames: [(frame.name, frame.line) for frame in frames[:-1]],
        "Shapes.burn",
        may_fail=True,
    )
    assert_most(profile.having("Shapes.burn"), lambda s: s.names[0] == "Shapes.main", 0.98)
    assert {s.frame("Shapes.burn").file for s in profile.having("Shapes.burn")} == {"Shapes.java"}


def test_native_code_between_java_frames():
    profile = record([*java("21", "Shapes", with_library()), "shapes"])
    names = "JavaMain", "Shapes.main", "Shapes.throughC", "Java_Shapes_throughC", "Shapes.witness"
    assert_most(
        profile.having("Shapes.throughC", "Shapes.burn"),
        lambda s: s.has(*names) and reaches_root(s),
    )


@pytest.mark.everyday("17-flags0", "25-flags3")
@pytest.mark.parametrize(
    "version, flags",
    [
        ("17", []),
        ("21", []),
        ("25", []),
        ("25", ["-XX:+UseCompactObjectHeaders", "-XX:+UseParallelGC"]),
    ],
)
def test_shares_threads_and_phases_while_code_is_recompiled(version, flags):
    profile = record([*java(version, "Shapes", *flags), "shares", 2.2], frequency=2500)
    working = [s for s in profile.samples if s.labels["thread"] == WORKER]
    assert total(working) >= 5000
    for name, seconds in profile.truth.items():
        share = total(profile.having(f"Shapes.{name}")) / total(working)
        assert share == pytest.approx(seconds / sum(profile.truth.values()), abs=0.03), name
    assert_most(working, lambda s: reaches_root(s) and s.has("java.lang.Thread.run"), 0.98)
    # The kernel frees the heap at exit, when there is no user stack left to find.
    assert_most([s for s in profile.samples if not s.has("do_exit")], reaches_root, 0.98)
    assert_most(
        working, lambda s: "[unknown function]" not in s.names and "phase" not in s.labels, 0.999
    )
    hot = line_of(SOURCE, "the hot line")  # the parallel collector leaves a loop no line of its own
    assert_most(
        profile.having("Shapes.large"),
        lambda s: s.names[-1] == "Shapes.spin" and (flags or s.frames[-1].line == hot),
        0.9,
    )
    assert_most(
        profile.having("CompileBroker::invoke_compiler_on_method"),
        lambda s: s.labels["phase"] == "compilation",
        1,
    )
    collecting = [s for s in profile.samples if s.labels.get("phase") == "gc"]
    assert total(collecting) > 5 and not any(s.has("Shapes.main") for s in collecting)


def test_under_a_collector_whose_objects_cannot_be_read():
    profile = record_midway([*java("25", "Shapes", "-XX:+UseZGC"), "deep", 200])
    assert_most(profile.having("Shapes.burn"), lambda s: s.names.count("Shapes.deep") == 200, 0.98)


@pytest.mark.everyday("21-flags0", "25-flags2")
@pytest.mark.parametrize(
    "version, flags",
    [
        ("21", []),
        ("25", []),
        ("25", ["-XX:+UseCompactObjectHeaders", "-XX:+UseParallelGC"]),
        ("21", ["-XX:-UseCompressedOops", "-XX:+UseSerialGC"]),
        ("21", ["-XX:CompileCommand=quiet", "-XX:CompileCommand=exclude,Virtual::wide"]),
    ],
)
def test_virtual_threads_have_their_callers_and_their_names(version, flags):
    assert_virtual_threads(record([*java(version, "Virtual", "-Xmn8m", *flags, built_by="21"), 80]))


def assert_virtual_threads(profile):
    stacks = {tuple(map(tuple, stack[:-1])) for stack in profile.truth["stacks"]}

    def is_javas_own(sample):
        own = [(f.name, f.line) for f in sample.frames if f.name.startswith("Virtual.")]
        return tuple(own[:-2]) in stacks

    samples = profile.having("Virtual.witness", "Virtual.burn")
    assert_most(samples, reaches_root, at_least=500)
    assert_most(list(filter(reaches_root, samples)), is_javas_own, share=1)
    assert_most(profile.having("Virtual.named"), lambda s: s.labels["task"] == "a handler, 作業者")
    number = profile.truth["unnamed"]
    assert_most(profile.having("Virtual.unnamed"), lambda s: s.labels["task"] == number)
    assert_most(profile.having("Virtual.main"), lambda s: "task" not in s.labels, share=1)


def test_virtual_threads_are_marked_under_a_collector_whose_objects_cannot_be_read():
    profile = record([*java("25", "Virtual", "-XX:+UseZGC", built_by="21"), 20])
    assert_most(
        profile.having("Virtual.witness", "Virtual.burn"),
        lambda s: s.has("Virtual.handle") or s.names[0] == "[unwind failed]",
        share=1,
    )


@pytest.mark.everyday("25")
@pytest.mark.parametrize("version", JDKS)
def test_each_intrinsic_has_its_name_and_its_callers(version):
    eager = ["-XX:-TieredCompilation", "-XX:CompileThreshold=300", "-Xbatch"]
    # HotSpot does not tell which calls are inlined where a stub is called.
    eager += ["-XX:CompileCommand=quiet", "-XX:CompileCommand=dontinline,Intrinsics::*"]
    profile = record([*java(version, "Intrinsics", *eager), 0.03, 0.04], frequency=4000)
    assert not [name for name in profile.names() if name.split()[0] == "StubRoutines"]
    for stub, callers in {
        "sha256_implCompress": ["sha256"],
        "sha512_implCompress": ["sha512"],
        "aescrypt_": ["ecb", "cbc", "ctr", "ofb", "gcm"],
        "counterMode_AESCrypt": ["ctr", "gcm"],
        "updateBytesCRC32": ["crc32", "crc32c"],
        "multiplyToLen": ["multiply", "power"],
        "vectorizedMismatch": ["mismatch", "cbc", "ctr", "ecb", "ofb", "gcm", "chacha"],
    }.items():
        assert_most(
            [s for s in profile.samples if s.names[-1].startswith(stub)],
            lambda s: any(s.has("Intrinsics.main", f"Intrinsics.{name}") for name in callers),
            share=0.98,
            at_least=5,
        )
    assert_most(
        [s for s in profile.samples if s.labels["thread"] == "main" and not s.has("DestroyJavaVM")],
        lambda s: not s.names[0].startswith("[unwind"),
    )
