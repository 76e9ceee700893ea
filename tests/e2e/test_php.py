"""PHP: the command line and php-fpm, against their own backtraces, clocks and counts of memory."""

import json
import os
import shutil
import signal
from pathlib import Path

import pytest
from backtraces import assert_stacks_are_phps
from harness import (
    WORKLOADS,
    Attached,
    Profile,
    assert_most,
    installed,
    line_of,
    php_of,
    reaches_root,
    record,
    require,
    sh,
    spawn,
    start,
    tracer,
    wait_until,
)
from scripts import (
    altered_copy,
    assert_native_with_one_warning,
    assert_recycled_functions_keep_their_names,
    assert_shares,
    record_midway,
)
from stats import Stats, attach, watch

SCRIPT = WORKLOADS / "script.php"


@pytest.fixture(params=["system", pytest.param("8.4", marks=pytest.mark.matrix), "8.5"])
def php(request):
    return [php_of(request.param), "-n"]


def with_jit(php):
    flags = ["-dopcache.enable_cli=1", "-dopcache.jit=tracing", "-dopcache.jit_buffer_size=8M"]
    flags += ["-dzend_extension=opcache"] * (php[0] == require("php"))
    flags += [f"-dzend_extension={path}" for path in Path(php[0]).parents[1].glob("opcache.so")]
    return [*php, *flags, "-dopcache.file_update_protection=0"]


@pytest.mark.parametrize("jit", [False, True])
def test_stacks_equal_phps_own_backtraces(php, jit):
    profile = record([*(with_jit(php) if jit else php), SCRIPT, "shapes"])
    assert_stacks_are_phps(profile)
    assert "[anonymous code]" not in profile.names()


def test_the_compiler_is_under_the_script_that_left_a_trace():
    php = with_jit([installed("php-8.5/bin/php"), "-n"])
    profile = record([*php, SCRIPT, "shapes"], frequency=10000)
    assert_most(profile.having("zend_jit_trace_hot_side"), reaches_root, 1, at_least=1)


def test_a_fiber_is_unwound_after_its_process_has_ended(php):
    workload = start(*php, SCRIPT, "shapes")
    attached = Attached("-p", workload.pid, "-F", 400, "-o", "out.pb.gz")
    attached.process.send_signal(signal.SIGSTOP)
    output, _ = workload.communicate("\n")
    profile = Profile("out.pb.gz", attached.finish(signal.SIGCONT))
    profile.truth = json.loads(output)
    assert_stacks_are_phps(profile)


def test_shares_and_the_current_line(php):
    profile = assert_shares([*php, SCRIPT], "{main}")
    hot = line_of(SCRIPT, "the hot line")
    assert_most(profile.having("burn"), lambda s: s.frame("burn").line in (hot - 1, hot), 0.95)
    assert_most(profile.having("burn"), lambda s: s.frame("burn").line == hot, 0.25)
    assert_most(profile.having("small"), lambda s: s.has("small", "md5"), 0.8)
    assert {s.labels["context"] for s in profile.having("burn")} == {str(SCRIPT)}


def test_code_that_is_freed_keeps_its_own_name(php):
    assert_recycled_functions_keep_their_names([*php, SCRIPT], "include(made_{:02}.php)")


def test_the_heap_and_its_peak(php):
    stats = watch([*php, SCRIPT, "memory"], stays=True)
    used, peak = json.loads(stats.output)
    heap = stats.context(str(SCRIPT))["heap"]
    assert heap["used_bytes"] == pytest.approx(used, abs=20000)
    assert heap["peak_bytes"] == peak


def test_its_objects_in_a_heap_profile():
    result = tracer(
        "-e",
        "heap",
        "--heap-objects",
        "-o",
        "out.pb.gz",
        "--",
        require("php"),
        "-n",
        SCRIPT,
        "memory",
    )
    assert "USE_ZEND_ALLOC=0" in result.stderr
    assert Profile("out.pb.gz").sum("alloc_space", "memory", "keep") == pytest.approx(
        30 << 20, rel=0.01
    )


def test_each_request_of_php_fpm_is_a_context():
    (program,) = installed("servers/usr/sbin").glob("php-fpm*")
    Path("config").write_text(
        f"error_log = /dev/stderr\n[pool]\nlisten = {os.getcwd()}/socket\n"
        "pm = static\npm.max_children = 2\n"
    )
    server = spawn(program, "-n", "-F", "-R", "-y", "config")
    children = Path(f"/proc/{server.pid}/task/{server.pid}/children")
    wait_until(lambda: len(children.read_text().split()) == 2)
    try:
        attached = attach(server, "--children", "-F", 2000)
        truth = {}
        for name, seconds, megabytes in [
            ("slow", 0.1, 1),
            ("large", 0.02, 30),
            ("quick", 0, 0),
        ] * 4:
            script = shutil.copy(SCRIPT, os.path.abspath(f"{name}.php"))
            request = {
                "SCRIPT_FILENAME": script,
                "REQUEST_METHOD": "GET",
                "QUERY_STRING": f"seconds={seconds}&megabytes={megabytes}",
            }
            reply = sh(require("cgi-fcgi"), "-bind", "-connect", "socket", env=request, input="")
            truth.setdefault(script, []).append(json.loads(reply.splitlines()[-1]))
        stats = Stats(attached.finish(signal.SIGINT))
    finally:
        server.terminate()
        server.wait()
    for script, replies in truth.items():
        requests = {
            (p["pid"], c["serial"]): c
            for line in stats.lines
            for p in line["processes"]
            for c in p["contexts"]
            if c["name"] == script
        }.values()
        assert [(c["kind"], c["closed"]) for c in requests] == [("request", True)] * 4
        assert sorted(c["heap"]["peak_bytes"] for c in requests) == sorted(
            peak for _, peak in replies
        )
        burnt = Profile("out.pb.gz").sum("cpu", "{main}", "burn", context=script) / 1e9
        assert burnt == pytest.approx(sum(seconds for seconds, _ in replies), abs=0.01)


def test_an_unknown_version_gives_native_stacks():
    program = altered_copy(require("php"), "./php", b"X-Powered-By: PHP/8", b"X-Powered-By: PHP/9")
    os.chmod(program, 0o755)
    profile = record_midway([program, "-n", SCRIPT, "deep", 3])
    assert_native_with_one_warning(profile, "is not a version that this tracer knows")


def test_the_scripts_name_is_not_read_once_it_is_freed(php):
    Path("brief.php").write_text('<?php echo "ready\\n"; fgets(STDIN); echo "{}";')
    profiles = [record([*php, "brief.php"], frequency=9999) for _ in range(5)]
    samples = [sample for profile in profiles for sample in profile.samples]
    assert len(samples) > 10
    assert {s.labels.get("context") for s in samples} <= {None, str(Path("brief.php").resolve())}
