"""Builds and starts workloads, runs the tracer on them, and reads what it wrote."""

import collections
import contextlib
import fcntl
import functools
import hashlib
import json
import os
import re
import shutil
import socket
import subprocess
import time
import uuid
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("TRACER_BUILD", ROOT / "build"))
IS_SANITIZED = BUILD.name == "sanitized"

CACHE = Path(os.environ.get("TRACER_TEST_CACHE", "/var/cache/tracer-tests"))
WORKLOADS = ROOT / "tests/workloads"
TRACER = BUILD / "tracer"
SYSTEM_PYTHON = "/usr/bin/python3"
PYTHONS = ["3.8", "3.9", "3.10", "3.11", "3.12", "3.13", "3.13t", "3.14", "3.14t", "3.15"]
MIB = 1 << 20
TIMEOUT = 120
BUILD_TIMEOUT = 600
# Every event, for a workload that calls getppid().
EVERYTHING = ["-e", "cpu,wall,heap,rss,vmem", "--func", "libc.so.6:getppid", "--max-overhead=100"]

# Names this run of the tests. The processes that share the run inherit it.
RUN = os.environ.setdefault("TRACER_TEST_RUN", uuid.uuid4().hex)

_children = []


def unavailable(reason):
    """In CI everything can be installed, so nothing may be skipped."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def require(program):
    return shutil.which(program) or unavailable(f"{program} is not installed; see tests/setup.sh")


def require_root():
    if os.geteuid():
        unavailable("tracing needs root; use `sudo make test`")


def conda_python(version):
    path = CACHE / f"python-{version}/bin/python"
    if not path.exists():
        unavailable(f"CPython {version} is not installed; tests/setup.sh needs micromamba for it")
    return path


def python_of(version):
    return SYSTEM_PYTHON if version == "system" else conda_python(version)


def installed(path):
    """A program that tests/setup.sh keeps in its cache."""
    if not (CACHE / path).exists():
        unavailable(f"{path} is not installed; see tests/setup-runtimes.sh")
    return CACHE / path


def lua_of(version):
    return installed("lua-5.5/bin/lua") if version == "5.5" else require(f"lua{version}")


def php_of(version):
    return require("php") if version == "system" else installed(f"php-{version}/bin/php")


def ruby_of(version):
    return require("ruby") if version == "system" else installed(f"ruby-{version}/bin/ruby")


def sh(*command, **options):
    result = subprocess.run(
        [str(word) for word in command], capture_output=True, text=True, timeout=TIMEOUT, **options
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def go_build(source, program):
    sh(
        shutil.which("/usr/bin/go") or require("go"),
        "build",
        "-o",
        program,
        source,
        env={
            "GO111MODULE": "off",
            "GOPATH": "/usr/share/gocode",
            "GOCACHE": str(CACHE / "go-build"),
            "CGO_ENABLED": "0",
        },
    )


@contextlib.contextmanager
def locked(path):
    """Keeps out the other processes that run tests."""
    with open(path, "a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def made_once(path, produce):
    """Calls produce(path), unless some process of this run of the tests has done so."""
    path.parent.mkdir(parents=True, exist_ok=True)
    stamp = path.with_name(f".{path.name}.made")
    with locked(stamp):
        if stamp.read_text() != RUN:
            produce(path)
            stamp.write_text(RUN)
    return path


def _compile(source, flags, compiler, program):
    if source.suffix == ".rs":
        sh(require("rustc"), "-O", *flags, source, "-o", program)
    elif source.suffix == ".go":
        go_build(source, program)
    else:
        compiler = compiler or {".c": "gcc", ".cpp": "g++"}[source.suffix]
        sh(
            require(compiler),
            "-O2",
            "-fomit-frame-pointer",
            "-fno-builtin",
            "-pthread",
            "-D_GNU_SOURCE",
            f"-I{ROOT / 'include'}",
            source,
            *flags,
            "-o",
            program,
        )


def build(source, *flags, compiler=None):
    """Optimised and without frame pointers, unless the flags say otherwise."""
    source = WORKLOADS / source
    recipe = repr((source.suffix, flags, compiler))
    folder = BUILD / "workloads" / hashlib.sha1(recipe.encode()).hexdigest()[:8]
    return made_once(folder / source.stem, functools.partial(_compile, source, flags, compiler))


def make(tree, *arguments):
    """Without the settings of the make that runs the tests."""
    environment = {key: value for key, value in os.environ.items() if not key.startswith("MAKE")}
    command = [ROOT / "tests/cached.sh", "make", "-s", f"-j{os.cpu_count()}", "-C", tree]
    subprocess.run([*command, *arguments], env=environment, check=True, timeout=BUILD_TIMEOUT)


def spawn(*command, **options):
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, **options}
    _children.append(subprocess.Popen([str(word) for word in command], **options))
    return _children[-1]


def end_children():
    while _children:
        with _children.pop() as child:
            child.kill()


def start(*command, **options):
    """Starts a workload and waits until it is ready."""
    workload = spawn(*command, **options)
    assert workload.stdout.readline() == "ready\n"
    return workload


def release(workload):
    workload.stdin.write("\n")
    workload.stdin.flush()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def tracer(*arguments, prefix=(), **options):
    """Runs the tracer to its end."""
    require_root()
    if "input" not in options:
        options.setdefault("stdin", subprocess.DEVNULL)
    return subprocess.run(
        [str(word) for word in (*prefix, TRACER, *arguments)],
        capture_output=True,
        text=True,
        timeout=TIMEOUT,
        **options,
    )


class Attached:
    """A tracer that is recording."""

    def __init__(self, *arguments, prefix=(), **options):
        require_root()
        self.process = spawn(*prefix, TRACER, *arguments, stderr=subprocess.PIPE, **options)
        self.messages = line = ""
        while not line.startswith("tracer: attached"):
            line = self.process.stderr.readline()
            assert line, f"the tracer did not attach:\n{self.messages}"
            self.messages += line

    def read_until(self, condition):
        """Reads the tracer's messages up to a line for which the condition holds."""
        for _ in range(3000):
            line = self.process.stderr.readline()
            self.messages += line
            assert line, self.messages
            if condition(line):
                return line
        pytest.fail(self.messages[-3000:])

    def finish(self, signal=None, status=0):
        if signal:
            self.process.send_signal(signal)
        self.process.wait(TIMEOUT)
        self.messages += self.process.stderr.read()
        assert self.process.returncode == status, self.messages
        return self.messages


def descriptor_details(pid):
    details = ""
    for path in Path(f"/proc/{pid}/fdinfo").iterdir():
        with contextlib.suppress(FileNotFoundError):  # it was closed meanwhile
            details += path.read_text()
    return details


def map_entries(pid, map_name):
    bpftool = shutil.which("bpftool") or "/usr/sbin/bpftool"
    own = set(map(int, re.findall(r"map_id:\s+(\d+)", descriptor_details(pid))))
    (found,) = (
        number
        for number in own
        if json.loads(sh(bpftool, "-j", "map", "show", "id", number)).get("name") == map_name
    )
    return json.loads(sh(bpftool, "-j", "map", "dump", "id", found))


def dropped_ticks(pid):
    """The number of ticks for which this tracer's ring buffer had no room."""
    (counters,) = map_entries(pid, "counters")
    return sum(cpu["value"]["lost_ticks"] for cpu in counters["formatted"]["values"])


def _pages_moved():
    return re.findall(r"^pgmigrate_\w+ (\d+)", Path("/proc/vmstat").read_text(), re.MULTILINE)


def record(command, *flags, frequency=2000, tries=3, **options):
    moved = _pages_moved()
    workload = start(*command, **options)
    profile = record_started(workload, workload.pid, *flags, frequency=frequency)
    # No tick can read a page while the kernel moves it, so such a run is void.
    is_void = "memory that could not be read" in profile.messages and _pages_moved() != moved
    if is_void and tries > 1:
        return record(command, *flags, frequency=frequency, tries=tries - 1, **options)
    return profile


def record_started(workload, pid, *flags, frequency):
    """Attaches to a workload, lets it work, and returns its profile."""
    attached = Attached("-p", pid, "-F", frequency, "-o", "out.pb.gz", *flags)
    output, _ = workload.communicate("\n", TIMEOUT)
    assert workload.returncode == 0
    profile = Profile("out.pb.gz", attached.finish())
    profile.truth = json.loads(output) if output else None
    profile.pid = pid
    return profile


def _pprof_reader():
    source = ROOT / "tests/e2e/pprof_to_json.go"
    return made_once(BUILD / source.stem, functools.partial(go_build, source))


Frame = collections.namedtuple("Frame", "name file first_line line binary")


class Sample:
    def __init__(self, frames, values, labels):
        self.frames = frames  # from the root on
        self.names = [frame.name for frame in frames]
        self.values = values
        self.count = values[0]
        self.labels = labels

    def has(self, *names):
        """Whether the stack holds these functions in this order, with any others between."""
        rest = iter(self.names)
        return all(name in rest for name in names)

    def frame(self, name):
        return self.frames[self.names.index(name)]

    def __repr__(self):
        return f"{';'.join(self.names)[-1500:]} {self.values}"


class Profile:
    """A pprof file, as Google's library reads it."""

    def __init__(self, path, messages=""):
        with open(path, "rb") as file:
            self.raw = json.loads(sh(_pprof_reader(), stdin=file))
        frames = {
            int(number): [Frame(**line) for line in lines]
            for number, lines in self.raw["locations"].items()
        }
        self.samples = [
            Sample(
                [frame for number in sample["locations"] for frame in frames[number]][::-1],
                sample["values"],
                sample["labels"],
            )
            for sample in self.raw["samples"]
        ]
        # CPU time that no tick saw comes from the kernel's accounting. It is kept apart, so that
        # it cannot make up for ticks that a test expects.
        missed = [s for s in self.samples if s.has("[between ticks]") and "pid" not in s.labels]
        self.missed_seconds = sum(sample.values[1] for sample in missed) / 1e9
        for sample in missed:
            self.samples.remove(sample)
        self.messages = messages
        self.count = total(self.samples)

    def having(self, *names):
        return [sample for sample in self.samples if sample.has(*names)]

    def share(self, *names):
        return total(self.having(*names)) / self.count

    def seconds(self, *names):
        return sum(sample.values[1] for sample in self.having(*names)) / 1e9

    def column(self, sample_type):
        """Its index in each sample's values."""
        return [kind["Type"] for kind in self.raw["types"]].index(sample_type)

    def sum(self, sample_type, *names, **labels):
        """Over the stacks with these functions and labels."""
        column = self.column(sample_type)
        samples = (s for s in self.having(*names) if labels.items() <= s.labels.items())
        return sum(sample.values[column] for sample in samples)

    def names(self):
        return {name for sample in self.samples for name in sample.names}


def total(samples):
    return sum(sample.count for sample in samples)


def assert_most(samples, condition, share=0.99, at_least=20):
    assert total(samples) >= at_least
    others = sorted((s for s in samples if not condition(s)), key=lambda s: -s.count)
    assert total(others) <= (1 - share) * total(samples), (total(samples), others[:5])


def assert_matches_truth(profile):
    """Each function's share within 2 points, and the total within 3%."""
    used = sum(profile.truth.values())
    assert profile.count >= 5000
    for name, seconds in profile.truth.items():
        assert profile.share(name) == pytest.approx(seconds / used, abs=0.02), name
    assert 0.97 * used <= profile.seconds() <= 1.03 * used
    assert "more than sampling noise" not in profile.messages


def reaches_root(sample):
    """A main thread starts in a program's or the loader's entry point, any other in clone."""
    root, under_root = sample.frames[0], sample.names[1:3]
    return not root.name.startswith("[") and (
        "__libc_start_main" in under_root
        or root.name in ("_start", "clone", "clone3", "__clone3")
        or "/ld-linux" in root.binary
        or root.name.startswith("libc.so.6+")
        and len(sample.names) > 2
    )


def line_of(path, text):
    lines = Path(path).read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if text in line)


def read_folded(path):
    """A list of (names, count)."""
    rows = [line.rsplit(" ", 1) for line in Path(path).read_text().splitlines()]
    return [(stack.split(";"), int(count)) for stack, count in rows]


def number_in(text, pattern):
    found = re.search(pattern.replace("N", r"(?<![\d.,])(\d[\d,]*)", 1), text)
    return int(found[1].replace(",", ""))
