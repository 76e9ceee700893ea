"""Programs that nobody here wrote, stopped at random points, and held against another unwinder."""

import collections
import http.client
import json
import os
import re
import threading
import urllib.request
from pathlib import Path

import pytest
from containers import tree_seconds
from harness import (
    BUILD,
    SYSTEM_PYTHON,
    WORKLOADS,
    Profile,
    assert_most,
    free_port,
    installed,
    release,
    require,
    require_root,
    sh,
    spawn,
    start,
    tracer,
    wait_until,
)
from java import java, system_version

STOPS = 1000
HIDDEN_CLASSES = re.compile(r"/0x|^java.lang.invoke.*\$Holder\.")
ONE_THREAD = {**os.environ, "OPENBLAS_NUM_THREADS": "1"}
LINEAR_ALGEBRA = """
import numpy
a = numpy.random.rand(150, 150)
print("ready", flush=True)
while True:
    a @ a, a.astype("f") @ a.astype("f"), a @ a[0], numpy.linalg.inv(a), numpy.linalg.qr(a)
"""


def assert_right_stacks(pid, oracle="tables"):
    """Returns how many got each verdict."""
    require_root()
    stops = sh(BUILD / "tests/walks/spotter", pid, STOPS, oracle).splitlines()
    verdicts = collections.Counter(stop.split()[0] for stop in stops)
    print(verdicts)
    assert len(stops) == STOPS
    assert not verdicts["wrong"], "\n".join([s[:400] for s in stops if s.startswith("wrong")][:9])
    doubtful = [stop[:400] for stop in stops if stop.startswith(("cut", "unproven"))]
    assert len(doubtful) <= STOPS / 100, doubtful[:9]
    return verdicts


def wait_for_work(pid, seconds=0.2):
    """Until it has used some CPU time, and so has loaded its libraries."""
    wait_until(lambda: tree_seconds(pid) > seconds)


@pytest.mark.everyday("aes-256-gcm", "rsa2048")
@pytest.mark.parametrize("name", ["aes-256-gcm", "rsa2048", "sha512", "ecdsap256", "chacha20"])
def test_openssl_speed(name):
    algorithm = [name] if name[0] in "re" else ["-evp", name]
    speed = spawn(require("openssl"), "speed", "-seconds", 600, "-bytes", 16384, *algorithm)
    wait_for_work(speed.pid)
    assert_right_stacks(speed.pid)


def test_numpy_on_openblas():
    python = start(SYSTEM_PYTHON, "-c", LINEAR_ALGEBRA, env=ONE_THREAD)
    assert "openblas" in Path(f"/proc/{python.pid}/maps").read_text()
    assert assert_right_stacks(python.pid)["returned"] > STOPS / 10


def test_ffmpeg():
    source = ["-f", "lavfi", "-i", "testsrc2=size=320x240", "-filter_threads", 1]
    encoder = ["-vf", "scale=400:300", "-threads", 1, "-c:v", "libx264", "-f", "null", "-"]
    ffmpeg = spawn(require("ffmpeg"), "-nostdin", "-v", "error", *source, *encoder)
    wait_until(lambda: "libx264" in Path(f"/proc/{ffmpeg.pid}/maps").read_text())
    wait_for_work(ffmpeg.pid, 0.6)
    assert assert_right_stacks(ffmpeg.pid)["returned"] > STOPS / 10


def test_a_shell_on_musl():
    """Debian's is static and stripped, and has no unwind tables."""
    loop = 'while :; do x=$(( (x * 31 + 7) % 9973 )); a[x]="${x}y${a[x]:0:20}"; set -- "$x"; done'
    shell = spawn(require("/usr/lib/x86_64-linux-musl/bin/mksh"), "-c", loop)
    wait_for_work(shell.pid)
    assert assert_right_stacks(shell.pid)["returned"] > STOPS / 2


def javac():
    sources = [WORKLOADS / f"{name}.java" for name in ("Shapes", "Intrinsics")]
    version = "17" if system_version() == "17" else "11"  # 21 cannot suspend a thread
    return start(*java(version, "Compiles"), "-d", ".", "-encoding", "UTF-8", *sources)


def test_javac():
    """Java tells its own stack only at a safepoint. The next test has the other places."""
    require_root()
    compiler, cut = javac(), 0
    reader = spawn(BUILD / "tests/walks/reader", compiler.pid)
    for _ in range(STOPS):
        release(compiler)
        tid, *calls = compiler.stdout.readline().split()
        print(tid, file=reader.stdin, flush=True)
        frames = json.loads(reader.stdout.readline())[::-1]
        cut += None in frames
        own = [call for call in calls if not HIDDEN_CLASSES.search(call)]
        assert None in frames or [f"{frame[0]}:{frame[3]}" for frame in frames] == own
    assert cut <= STOPS / 100


def test_javac_at_any_instruction():
    result = tracer("-p", javac().pid, "-F", 2000, "-d", 1.5, "-o", "out.pb.gz")
    profile = Profile("out.pb.gz", result.stderr)
    compiling = [s for s in profile.samples if s.labels["thread"] == "Thread-0"]
    assert_most(compiling, lambda s: s.has("java.lang.Thread.run", "Compiles.compile"), 0.99, 200)


def test_prometheus():
    port = free_port()
    Path("empty.yml").touch()
    server = spawn(
        installed("prometheus/usr/bin/prometheus"),
        "--config.file=empty.yml",
        "--storage.tsdb.path=data",
        "--log.level=error",
        f"--web.listen-address=127.0.0.1:{port}",
    )
    query = "query_range?query=sum_over_time(vector(1)[1h:9s])&start=0&end=99999&step=10"
    answers, is_over = [], threading.Event()
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def ask():
        while not is_over.is_set():
            for path in (f"api/v1/{query}", "metrics"):
                try:
                    with direct.open(f"http://127.0.0.1:{port}/{path}") as answer:
                        answers.append(len(answer.read()))
                except (OSError, http.client.HTTPException):
                    is_over.wait(0.05)

    threading.Thread(target=ask).start()
    try:
        wait_until(lambda: len(answers) > 4)
        assert_right_stacks(server.pid, "frame-pointers")
    finally:
        is_over.set()
