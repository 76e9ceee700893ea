"""Each fuzzer, from real files where it reads files. `make fuzz` runs them for long."""

import gzip
import os
import random
import re
import shutil
import struct
import subprocess
from pathlib import Path

import pytest
from harness import BUILD, ROOT, build, sh, unavailable

PROGRAM = BUILD / "sanitized/fuzz"
SECONDS = int(os.environ.get("TRACER_FUZZ_SECONDS", 0))
RUNS = 2000
FILES = "elf code dwarf probe_file pprof folded perf_map cython lines svm".split()
RUNTIMES = "cpython go header hotspot lua php pony probes ruby starlark truffle v8".split()
WALKERS = [f"walk_{name}" for name in ["native", *RUNTIMES]]
FOLDED = "main;work;leaf_[k] 3\r\n[thread: a];main 10\n"


def memory_image(generator):
    """Words that are mostly pointers into the image, or small."""
    kinds = [lambda: 8 * generator.randrange(512), lambda: generator.randrange(12), lambda: 0]
    return b"".join(struct.pack("Q", generator.choice(kinds)()) for _ in range(512))


def walked_image(generator):
    """A walker follows no pointer below 64 KiB, and goes on only where two are equal."""
    count = generator.choice([2, 6, 40])
    pointers = [(1 << 16) + 8 * generator.randrange(512) for _ in range(count)]
    words = pointers * (120 // count) + list(range(12)) * 4 + [0] * 30
    return b"".join(struct.pack("Q", generator.choice(words)) for _ in range(512))


def write_seeds(name, folder):
    if name in ("elf", "dwarf"):
        flags = ["-shared", "-fPIC", "-g", "-Wl,-z,noseparate-code"]
        shutil.copy(build("plugin.c", *flags), folder)
        shutil.copy(build("calc_library.c", *flags), folder)
        at_zero = ["-nostdlib", "-static", "-Wl,-N,-e0,-Ttext-segment=0,--no-warn-rwx-segments"]
        shutil.copy(build("jvm_tables.c", *at_zero), folder)
    elif name == "code":
        bare = ["-nostdlib", "-static", "-s", "-Wl,-N,-e0,--no-warn-rwx-segments"]
        shutil.copy(build("go_table.c", *bare, "-fno-asynchronous-unwind-tables"), folder)
    elif name == "cython":
        (folder / "seed").write_text("__pyx_pf_4core_6Parser_2read_all")
    elif name == "probe_file":
        for path in (ROOT / "docs/probes").glob("*.ini"):
            shutil.copy(path, folder)
    elif name == "pprof":
        Path("in.folded").write_text(FOLDED)
        sh(BUILD / "tracer", "report", "in.folded", "-o", "out.pb.gz")
        (folder / "seed").write_bytes(gzip.decompress(Path("out.pb.gz").read_bytes()))
    elif name == "folded":
        (folder / "plain").write_text(FOLDED)
        (folder / "packed").write_bytes(gzip.compress(FOLDED.encode(), mtime=0))
    elif name == "perf_map":
        (folder / "seed").write_text("10 20 JS:*'name /a b.js:1:2\n18 4 Builtin:Call\n")
    else:
        generator = random.Random(1)
        for number in range(50):
            image = walked_image if name in WALKERS else memory_image
            (folder / str(number)).write_bytes(image(generator))


@pytest.fixture
def program():
    if not PROGRAM.exists():
        unavailable("the fuzzers are not built; use `make test` or `make fuzz`")
    return PROGRAM


def test_none_is_left_out(program):
    assert sh(program).split() == FILES + RUNTIMES + WALKERS


@pytest.mark.parametrize("name", FILES + RUNTIMES + WALKERS)
def test_fuzzer(program, name):
    os.mkdir("corpus")
    write_seeds(name, Path("corpus"))
    length = f"-max_total_time={SECONDS}" if SECONDS else f"-runs={RUNS}"
    result = subprocess.run(
        [program, "corpus", length, "-seed=1", "-timeout=20", "-close_fd_mask=2"],
        env={**os.environ, "TRACER_FUZZER": name},
        capture_output=True,
        text=True,
        errors="replace",
    )
    assert result.returncode == 0, result.stderr[-4000:]
    assert int(re.findall(r"cov: (\d+)", result.stderr)[-1]) > 30
