"""Lua: every version against its own tracebacks, clock and count of memory."""

import json
import os
import re
import signal
import socket

from pathlib import Path

import pytest
from harness import (
    TIMEOUT,
    WORKLOADS,
    Attached,
    Profile,
    assert_most,
    build,
    free_port,
    installed,
    line_of,
    lua_of,
    number_in,
    reaches_root,
    record,
    require,
    sh,
    spawn,
    start,
    total,
    wait_until,
)
from scripts import (
    altered_copy,
    assert_native_with_one_warning,
    assert_recycled_functions_keep_their_names,
    assert_shares,
    assert_stacks_are,
    record_midway,
    script_frames,
)
from stats import watch

SCRIPT = WORKLOADS / "script.lua"
BUSY = "local function inner() local s = 0 for i = 1, 2e7 do s = s + i end return s end"


@pytest.fixture(params=["5.1", "5.3", "5.4", "5.5"])
def lua(request):
    return lua_of(request.param)


def host(version, linking="shared"):
    if version == "5.5":
        prefix = installed("lua-5.5")
        return build(
            "lua_host.c",
            f"-I{prefix}/include",
            f"{prefix}/lib/liblua.so",
            f"-Wl,-rpath,{prefix}/lib",
        )
    more = ["-static", "-s", "-lm", "-Wl,--gc-sections"] if linking == "static" else []
    return build("lua_host.c", f"-I/usr/include/lua{version}", f"-llua{version}", *more)


def parse_entry(entry):
    """A line of a traceback, as (name, line)."""
    if "tail call" in entry:
        return "[tail calls]", 0
    place, line, what = re.fullmatch(r"(.*?):(?:(\d+):)? (?:in )?(.*)", entry).groups()
    named, defined = re.search(r"'([^?].*)'$", what), re.search(r"<.*:(\d+)>$", what)
    if named:
        name = named[1]
    elif "'?'" in what:  # called by a key that is no constant
        name = f"script.lua:{line_of(SCRIPT, 'function modes.shapes')}"
    elif defined:
        name = f"{os.path.basename(place)}:{defined[1]}"
    else:
        name = "[C function]" if place == "[C]" else what
    return name, int(line or 0)


def parse_traceback(text):
    stack = []
    for part in text.split("\nresumed"):
        entries = [parse_entry(entry) for entry in part.split("\n")[2:]]
        # A resumer's was taken just before its call of the C function that resumes.
        stack += [("resumes", 0)] * bool(stack) + entries
    return stack[::-1]


def describe(frames):
    stack = [(frame.name, frame.line) for frame in frames]
    for index in range(1, len(stack)):
        if stack[index - 1][0] == "resume" and frames[index].file == "[C]":
            assert stack[index][0] in ("how", "coroutine.resume")
            stack[index] = ("resumes", 0)
    return stack


def test_stacks_equal_luas_own_tracebacks(lua):
    assert_shapes(record([lua, SCRIPT, "shapes"]))


def assert_shapes(profile):
    assert len(profile.truth) == 19
    assert_most(profile.having("burn"), reaches_root, 1)
    assert_stacks_are(
        profile,
        [parse_traceback(text) for text in profile.truth],
        lambda frames: describe(frames[:-1]),
        "burn",
    )
    assert {s.frame("burn")[1:3] for s in profile.having("burn")} == {
        (str(SCRIPT), line_of(SCRIPT, "function burn"))
    }


@pytest.mark.everyday("5.1", "5.5")
def test_shares_and_the_current_line(lua):
    profile = assert_shares([lua, SCRIPT], "main chunk")
    hot = line_of(SCRIPT, "the hot line")
    assert_most(profile.having("burn"), lambda s: s.frame("burn").line in (hot - 1, hot), 0.95)
    assert_most(profile.having("burn"), lambda s: s.frame("burn").line == hot, 0.25)
    assert_most(profile.having("burn"), lambda s: s.names[-1] == "burn", 0.4)
    in_c = [s for s in profile.having("small") if script_frames(s)[-1].name.endswith("gsub")]
    assert total(in_c) > 0.3 * total(profile.having("small"))


@pytest.mark.everyday("5.1", "5.5")
def test_functions_that_are_collected_keep_their_own_names(lua):
    assert_recycled_functions_keep_their_names([lua, SCRIPT], "made_{:02}")


@pytest.mark.parametrize("depth, root", [(1000, "[C function]"), (2000, "[truncated]")])
def test_attaching_in_the_middle_of_one_deep_call(depth, root):
    profile = record_midway([require("lua5.4"), SCRIPT, "deep", depth], "--frames", "script")
    assert_most(profile.samples, lambda s: s.names[0] == root and s.names.count("down") >= 1000, 1)


@pytest.mark.everyday("5.1", "5.4")
def test_a_states_heap_and_its_allocations(lua):
    stats = watch(
        [lua, SCRIPT, "memory"], "-e", "cpu,heap", "--heap-sample", "64K", "-F", 5000, stays=True
    )
    (state,) = stats.process["contexts"]
    assert (state["kind"], state["name"]) == ("state", state["id"])
    assert state["heap"]["used_bytes"] == pytest.approx(float(stats.output), abs=2000)
    kept = Profile("out.heap.pb.gz").sum("inuse_space", "keep", context=state["name"])
    assert kept == pytest.approx(20 << 20, rel=0.03)


@pytest.mark.everyday("5.1-shared", "5.4-static", "5.5-shared")
@pytest.mark.parametrize(
    "version, linking",
    [("5.1", "shared"), ("5.3", "static"), ("5.4", "shared"), ("5.4", "static"), ("5.5", "shared")],
)
def test_fifty_states_on_four_threads(version, linking):
    stats = watch(
        [host(version, linking), "states"], "-F", 2500, "--heap-limit", "10M", stays=True, status=3
    )
    profile, truth = Profile("out.pb.gz"), json.loads(stats.output)
    for address, seconds, heap in truth:
        context = (
            stats.context(address)
            if linking == "static"
            else next(
                c for c in stats.process["contexts"] if c["id"] == address and not c["closed"]
            )
        )
        stats.assert_share(context["cpu_ns"], seconds)
        assert context["heap"]["used_bytes"] == heap
    assert set(re.findall(r"(?<!\+)0x\w+", "".join(re.findall(r".*limit.*", stats.messages)))) == {
        truth[7][0]
    }
    if linking == "shared":
        assert len({c["serial"] for c in stats.reports() if c["closed"]}) == 3
    assert_most(profile.having("spin"), lambda s: script_frames(s)[-1].name == "spin", 1)
    # The rest are in what the evaluator calls to start the loop and to return.
    assert_most(
        profile.having("spin"), lambda s: s.names[-1] == "spin" or s.frames[-1].binary == "[kernel]"
    )
    assert_most(profile.having("spin"), lambda s: script_frames(s)[0].file == "job.lua", 1)
    assert len({s.labels["tid"] for s in profile.having("spin")}) == 4


def test_a_call_with_no_protection():
    profile = record([host("5.4"), "plain"])
    assert_most(profile.samples, lambda s: s.has("main", "work"), 0.97)
    assert profile.having("work", "job.lua:5", "spin")
    assert profile.share("work", "job.lua:5", "spin") == pytest.approx(
        profile.share("spin") / 2, abs=0.15
    )


def record_server(server, ask):
    attached = Attached("-p", server.pid, "-F", 1000, "-o", "out.pb.gz")
    ask()
    return Profile("out.pb.gz", attached.finish(signal.SIGINT))


def test_a_script_in_redis():
    os.symlink(require("redis-check-rdb"), "redis-server")
    server = spawn("./redis-server", "--port", 0, "--unixsocket", "socket", "--save", "")
    wait_until(Path("socket").exists)
    script = f"{BUSY}\ninner()\nfor i = 1, 1e6 do redis.call('incr', 'n') end"
    profile = record_server(server, lambda: sh("redis-cli", "-s", "socket", "eval", script, 0))
    assert_most(
        profile.having("inner"),
        lambda s: s.has("main", "evalGenericCommand", "main chunk", "inner"),
        1,
    )
    assert {s.frame("main chunk").line for s in profile.having("inner")} == {2}
    assert_most(
        profile.having("luaRedisGenericCommand") + profile.having("incrDecrCommand"),
        lambda s: s.has("main chunk", "call"),
        1,
        5,
    )


def test_a_service_in_haproxy():
    port = free_port()
    Path("service.lua").write_text(
        f"{BUSY}\ncore.register_service('busy', 'tcp', function(applet)\n"
        " applet:send(inner() .. inner()) end)"
    )
    Path("config").write_text(
        f"global\n lua-load service.lua\nfrontend f\n timeout client 9s\n bind 127.0.0.1:{port}\n"
        " tcp-request content use-service lua.busy\n"
    )
    server = spawn(installed("servers/usr/sbin/haproxy"), "-f", "config")
    wait_until(lambda: f":{port:04X} " in Path("/proc/net/tcp").read_text())

    def ask():
        with socket.create_connection(("127.0.0.1", port), TIMEOUT) as connection:
            assert connection.recv(100)

    profile = record_server(server, ask)
    assert_most(
        profile.samples, lambda s: s.has("hlua_applet_tcp_fct", "service.lua:2", "inner"), 0.9
    )


def test_an_unknown_version_gives_native_stacks():
    profile = record_midway([require("lua5.2"), SCRIPT, "deep", 3])
    assert_native_with_one_warning(profile, "is not a version that this tracer knows")


def test_an_unknown_layout_gives_native_stacks():
    lua = altered_copy(os.path.realpath(require("lua5.3")), "./lua", b"Lua 5.3", b"Lua 5.4")
    os.chmod(lua, 0o755)
    profile = record_midway([lua, SCRIPT, "deep", 3])
    assert number_in(profile.messages, "N stacks in which the interpreter's") == profile.count
    assert profile.share("[unknown script]", "__libc_start_main", "lua_pcallk") == 1
    assert not any(SCRIPT.name in frame.file for s in profile.samples for frame in s.frames)


@pytest.mark.parametrize("version, mode", [("5.1", "pool"), ("5.5", "pool"), ("5.4", "plain")])
def test_a_states_own_allocator(version, mode):
    workload = start(host(version), mode)
    flags = ["-e", "cpu,heap", "--heap-objects", "--max-overhead", "100%", "-o", "out.pb.gz"]
    attached = Attached("-p", workload.pid, *flags)
    workload.communicate("\n", TIMEOUT)
    attached.finish()
    profile = Profile("out.heap.pb.gz")
    work = "job.lua:3" if version == "5.1" else "work"
    assert profile.sum("inuse_space", work) >= 10 << 20
    assert profile.sum("alloc_space", work) <= 100 << 20  # the string is copied as it is made
