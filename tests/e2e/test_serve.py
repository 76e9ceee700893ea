"""`tracer serve`, with the clients that it is for, and with careless ones."""

import contextlib
import http.client
import itertools
import json
import os
import re
import signal
import socket
import subprocess
import time
import urllib.parse
import urllib.request
from pathlib import Path

import pytest
from browsing import Page, open_browser
from harness import (
    EVERYTHING,
    MIB,
    SYSTEM_PYTHON,
    WORKLOADS,
    build,
    free_port,
    installed,
    number_in,
    release,
    require,
    sh,
    spawn,
    start,
    tracer,
    wait_until,
)
from serving import Served, as_profile, receive
from users import NOBODY, STRANGER, as_if_by_sudo, as_user

TOKEN = "a-token-for-this-test"


def serve_churn(*flags, **options):
    workload = start(SYSTEM_PYTHON, WORKLOADS / "churn.py", 0)
    served = Served("-p", workload.pid, "-F", 999, "--stats-interval", "100ms", *flags, **options)
    release(workload)
    return served


def serve_hostile_names(*flags):
    workload = start(build("hostile_service.c"))
    served = Served("-p", workload.pid, "-F", 999, "--stats-interval", "100ms", *flags)
    release(workload)
    assert workload.stdout.readline() == "done\n"
    return served


def go_pprof(*arguments):
    environment = {"HOME": os.getcwd(), "PPROF_TMPDIR": os.getcwd(), "PATH": "/usr/bin"}
    command = [require("go"), "tool", "pprof", "-top", "-nodefraction=0", *arguments]
    return subprocess.run(command, env=environment, capture_output=True, text=True)


def status_for(user, served, path="/metrics", **headers):
    client = (
        "import http.client, json, sys;"
        "server = http.client.HTTPConnection(sys.argv[1], sys.argv[2]);"
        "server.request('GET', sys.argv[3], headers=json.loads(sys.argv[4]));"
        "print(server.getresponse().status)"
    )
    arguments = ["127.0.0.1", served.port, path, json.dumps(headers)]
    return int(sh(*as_user(user), SYSTEM_PYTHON, "-c", client, *arguments, cwd="/"))


@pytest.mark.parametrize("path", ["/", "/metrics", "/debug/pprof/profile?seconds=1"])
def test_without_a_token_only_root_and_the_user_who_ran_sudo_are_admitted(path):
    served = serve_churn(env=as_if_by_sudo(NOBODY))
    assert (status_for(STRANGER, served, path), status_for(NOBODY, served, path)) == (403, 200)
    assert served.get(path)[0] == 200


@pytest.mark.parametrize("named", [STRANGER.pw_name, STRANGER.pw_uid])
def test_an_allowed_user_is_admitted(named):
    served = serve_churn("--allow-user", named)
    assert (status_for(STRANGER, served), status_for(NOBODY, served)) == (200, 403)


def test_with_a_token_only_an_allowed_user_goes_without_it():
    Path("token").write_text(TOKEN)
    served = serve_churn("--token-file", "token", "--allow-user", STRANGER.pw_name)
    assert (status_for(STRANGER, served), status_for(NOBODY, served)) == (200, 401)
    assert status_for(NOBODY, served, Authorization=f"Bearer {TOKEN}") == 200


def test_an_allowed_user_must_exist(spinner):
    result = tracer("serve", "-p", spinner.pid, "--allow-user", "no-such-user")
    assert result.returncode == 2 and "no-such-user" in result.stderr


def test_go_tool_pprof_reads_each_event():
    served = serve_churn(*EVERYTHING)
    profiles = f"{served.address}/debug/pprof"
    waiting = {
        name: served.send(f"/debug/pprof/{name}?seconds=1")
        for name in ("wall", "calls", "rss", "heap")
    }
    top = go_pprof(f"{profiles}/profile?seconds=1").stdout
    assert "Type: cpu" in top and re.search(r"Duration: 1(\.\d+)?s", top) and "run_new" in top
    wall, calls, rss, window = (as_profile(receive(each)) for each in waiting.values())
    assert calls.having("run_new", "getppid") and rss.having("run_new")
    assert wall.sum("wall", thread="MainThread") == pytest.approx(wall.raw["duration"], rel=0.05)

    top = go_pprof(f"{profiles}/heap").stdout
    assert "Type: inuse_space" in top and re.search(r" (8MB|8192(\.\d+)?kB) .*keep_and_sleep", top)
    assert "Type: alloc_space" in go_pprof(f"{profiles}/allocs").stdout
    assert "from 1 to 300" in go_pprof(f"{profiles}/profile?seconds=301").stderr

    # What is in use is not summed over the slices, and what was allocated is.
    heap = served.profile("heap?gc=1")
    for profile in (heap, window):
        assert profile.sum("inuse_space", "keep_and_sleep") // MIB == 8
    assert heap.sum("alloc_space", "keep_and_sleep") // MIB == 8
    assert heap.sum("alloc_space", "run_new") > window.sum("alloc_space", "run_new") > 0
    assert 32 <= served.profile("vmem").sum("reserved_space", "keep_and_sleep") // MIB < 64 + 128


def by_addresses_and_labels(profile):
    """Keys the samples as a scraper does when it subtracts one answer from the next."""
    stacks = {}
    for raw, sample in zip(profile.raw["samples"], profile.samples):
        addresses = tuple(profile.raw["addresses"][str(number)] for number in raw["locations"])
        assert stacks.setdefault((addresses, frozenset(sample.labels.items())), sample) is sample
    return stacks


def test_scraped_heap_profiles_can_be_subtracted_and_filed_by_their_time():
    served = serve_churn("-e", "heap", "--heap-sample=4k", "--max-overhead=100")
    answers = []
    for _ in range(3):
        time.sleep(0.7)
        asked = time.time_ns()
        answers.append(served.profile("heap"))
        assert asked <= answers[-1].raw["time"] <= time.time_ns()
        assert answers[-1].raw["period_type"] == {"Type": "space", "Unit": "bytes"}
    for earlier, later in itertools.pairwise(map(by_addresses_and_labels, answers)):
        assert any(sample.has("run_new") for sample in earlier.values())
        for key, sample in earlier.items():
            assert later[key].frames == sample.frames
            assert later[key].values[0] >= sample.values[0]
            assert later[key].values[1] >= sample.values[1]


def test_a_profile_has_its_own_seconds_only_and_is_answered_at_the_end():
    workload = start(build("hostile_service.c"))
    served = Served("-p", workload.pid, "-F", 999)
    during = served.send("/debug/pprof/profile?seconds=300")
    served.get("/")
    served.get("/")  # after a slice that ended later than the first request came
    release(workload)
    assert workload.stdout.readline() == "done\n"
    assert served.profile("profile?seconds=1").count < 5
    server = served.server_pid()
    workload.communicate("\n")
    profile = as_profile(receive(during))
    assert profile.count == pytest.approx(number_in(served.finish(), r"N samples,"), abs=2)
    assert profile.count > 100 and not Path(f"/proc/{server}").exists()


def check_metrics(text):
    promtool = installed("prometheus/usr/bin/promtool")
    result = subprocess.run([promtool, "check", "metrics"], input=text, capture_output=True)
    assert (result.returncode, result.stdout + result.stderr) == (0, b"")


def test_prometheus_scrapes_with_a_token_and_names_stay_text():
    Path("token").write_text(TOKEN + "\n")
    served = serve_hostile_names("--token-file", "token", "-e", "cpu,vmem,rss", "--exact")
    job = {
        "job_name": "tracer",
        "scrape_interval": "200ms",
        "authorization": {"credentials_file": "token"},
        "static_configs": [{"targets": [f"127.0.0.1:{served.port}"]}],
    }
    Path("prometheus.yml").write_text(json.dumps({"scrape_configs": [job]}))
    address = f"127.0.0.1:{free_port()}"
    spawn(
        installed("prometheus/usr/bin/prometheus"),
        *("--config.file=prometheus.yml", "--storage.tsdb.path=data"),
        f"--web.listen-address={address}",
        stderr=subprocess.DEVNULL,
    )
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def query(text):
        with contextlib.suppress(OSError):
            url = f"http://{address}/api/v1/query?query={urllib.parse.quote(text)}"
            with direct.open(url) as r:
                return json.load(r)["data"]["result"]

    wait_until(lambda: query("tracer_context_cpu_seconds_total > 0.1"))
    (context,) = query("tracer_context_cpu_seconds_total")
    (thread,) = query("tracer_thread_cpu_seconds_total")
    assert context["metric"]["context"].startswith("context;\"'\\x0a\\x1b[2J</script><img src=x")
    assert thread["metric"]["thread"] == ";\"'\\x0a\\x1b</script>\ufffd"
    assert float(context["value"][1]) == pytest.approx(0.2, abs=0.1)
    assert query('tracer_process_memory_bytes{measure="resident_bytes"} > 100000')
    status, text = served.get("/metrics", Authorization=f"Bearer {TOKEN}")
    assert status == 200 and not re.search("[\x00-\x09\x0b-\x1f]", text.decode())
    check_metrics(text)


def test_the_number_of_series_is_bounded():
    script = (
        "import sys, threading; threading.stack_size(1 << 16); never = threading.Event()\n"
        "for _ in range(2100): threading.Thread(target=never.wait, daemon=True).start()\n"
        "print('ready', flush=True); sys.stdin.read()"
    )
    served = Served("-p", start(SYSTEM_PYTHON, "-c", script).pid)
    wait_until(lambda: served.metric('tracer_omitted_series{of="thread"}'))
    text = served.get("/metrics")[1]
    assert len(re.findall(rb"^tracer_thread_", text, re.M)) == 2000
    assert served.metric('tracer_omitted_series{of="thread"}') >= 101
    assert b"\ntracer_process_cpu_seconds_total{" in text or b"tracer_process_memory_bytes{" in text
    check_metrics(text)


def test_names_stay_text_in_the_page():
    served = serve_hostile_names("--group-by", "thread,context")
    with open_browser("host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1") as browser:
        page = Page(browser, served.address)
        names = page.texts(".frame")
        for start_of_name in ("function;\"'", "[context: context;\"'", "[thread: ;\"'"):
            assert any(name.startswith(start_of_name) and "</script>" in name for name in names)
        assert not page.texts("img") and browser.title != "owned"


def test_what_is_refused():
    served = serve_churn()
    for host in ("localhost", f"LOCALHOST:{served.port}", "[::1]:8000", "127.0.0.1:1"):
        assert served.get("/metrics", Host=host)[0] == 200
    for host in ("example.test", "127.0.0.1.example.test", "localhost.example.test:80", ""):
        assert served.get("/metrics", Host=host)[0] == 403
    for query in (f"pid={os.getpid()}", "seconds=0", "seconds=-1", "seconds=1x", "debug=1", "&&="):
        assert served.get(f"/debug/pprof/profile?{query}")[0] == 400, query
    assert served.get("/?event=nothing")[0] == served.get("/?pid=1")[0] == 400
    assert served.get("/debug/pprof/heap") == served.get("/?event=heap")
    assert served.get("/?event=heap") == (
        404,
        b"heap is not being recorded; start the tracer with -e heap\n",
    )
    assert served.get("/debug/pprof/cmdline")[0] == 404
    assert served.get("/debug/pprof/") == (200, b"/debug/pprof/profile\n")
    assert served.get("/metrics", method="DELETE")[0] == 405
    assert served.metric("tracer_http_refusals_total") == 17


def test_the_server_has_no_privilege_and_its_end_is_noticed():
    served = serve_churn()
    server = Path(f"/proc/{served.server_pid()}")
    status = dict(line.split(":", 1) for line in (server / "status").read_text().splitlines())
    assert set((status["Uid"] + status["Gid"] + status["Groups"]).split()) == {"65534"}
    assert int(status["CapPrm"], 16) == 0 and int(status["NoNewPrivs"]) == 1
    held = [os.readlink(path) for path in (server / "fd").iterdir()]
    held.append((server / "maps").read_text())
    assert not re.search("anon_inode:bpf|perf_event|pidfd", "".join(held))
    listeners = {line.split()[9] for line in Path("/proc/net/tcp").read_text().splitlines()[1:]}
    own = [os.readlink(path) for path in Path(f"/proc/{served.process.pid}/fd").iterdir()]
    assert listeners & set(re.findall(r"socket:\[(\d+)", "".join(held)))
    assert not listeners & set(re.findall(r"socket:\[(\d+)", "".join(own)))
    os.kill(int(server.name), signal.SIGKILL)
    assert "the HTTP server has ended" in served.finish(status=1)


def is_turned_away(send):
    try:
        return receive(send())[0] in (400, 413)
    except (ConnectionError, http.client.HTTPException):
        return True


def test_careless_clients_do_not_disturb_sampling():
    served = serve_churn("--stats", "stats.jsonl")
    slow = [socket.create_connection(("127.0.0.1", served.port)) for _ in range(50)]
    for connection in slow:
        connection.sendall(b"GET /metrics HTTP/1.1\r\nHo")
    assert is_turned_away(lambda: served.send("/metrics", Padding="x" * 100000))
    assert is_turned_away(lambda: served.send("/metrics", method="POST", body=bytes(MIB)))

    crowd = [served.send("/debug/pprof/profile?seconds=2") for _ in range(40)]
    answers = [receive(connection) for connection in crowd]
    assert sorted(status for status, _ in answers) == [200] * 32 + [503] * 8
    assert as_profile(min(answers)).having("run_new")

    # Clients that disconnect free their places among the waiting requests.
    for connection in [served.send("/debug/pprof/profile?seconds=300") for _ in range(32)]:
        connection.close()
    wait_until(lambda: served.get("/")[0] == 200)

    slow += [socket.create_connection(("127.0.0.1", served.port)) for _ in range(250)]
    assert "too many connections" in served.process.stderr.readline()
    for connection in slow:
        connection.close()
    assert served.get("/metrics")[0] == 200

    # Nor does the tracer wait for a server that hangs.
    def reports():
        return Path("stats.jsonl").read_text().count("\n")

    os.kill(served.server_pid(), signal.SIGSTOP)
    before = reports()
    wait_until(lambda: reports() > before + 5)
    os.kill(served.server_pid(), signal.SIGCONT)
    assert re.search(r"samples, 0 lost", served.finish(signal.SIGINT))


def test_beyond_loopback_each_request_needs_the_token():
    Path("token").write_text(TOKEN)
    private = ["unshare", "--net", "sh", "-c", f'{require("ip")} link set lo up && exec "$@"', "-"]
    served = serve_churn("--token-file", "token", listen="0.0.0.0:6060", prefix=private)
    client = (
        "import http.client, sys\n"
        "for path in ('/', '/metrics', '/debug/pprof/profile?seconds=301'):\n"
        "    connection = http.client.HTTPConnection('127.0.0.1', 6060)\n"
        "    connection.request('GET', path, None, dict(zip(sys.argv[1::2], sys.argv[2::2])))\n"
        "    print(connection.getresponse().status)"
    )

    def statuses(*headers):
        inside = ["nsenter", "--net", "--target", served.process.pid]
        return sh(*inside, SYSTEM_PYTHON, "-c", client, "Host", "fleet.test", *headers).split()

    assert statuses("Authorization", f"Bearer {TOKEN}") == ["200", "200", "400"]
    assert statuses() == ["401"] * 3
    for wrong in (f"Bearer {TOKEN[:-1]}", f"Bearer {TOKEN}x", "Bearer ", TOKEN):
        assert statuses("Authorization", wrong) == ["401"] * 3


@pytest.mark.parametrize(
    "words, remedy",
    [
        ("serve --listen 0.0.0.0:6060", "add --token-file"),
        ("serve --listen [::]:6060", "add --token-file"),
        ("serve --listen example.test:6060", "give --listen numbers"),
        ("serve --listen 127.0.0.1:65536", "give --listen numbers"),
        ("serve --token-file missing", "No such file"),
        ("serve --token-file /dev/null", "make one with"),
        ("serve -o out.html", "leave it out"),
        ("serve --heap-limit 1M --on-limit snapshot", "give --on-limit report"),
        ("--listen 127.0.0.1:6060", "use it with `tracer serve`"),
    ],
)
def test_wrong_usage(words, remedy):
    result = tracer(*words.split(), "--", "true", prefix=["unshare", "--net"])
    assert result.returncode == 2 and remedy in result.stderr


def test_a_port_that_is_taken_is_found_before_the_command_runs():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        result = tracer("serve", "--listen", address, "--", "touch", "ran")
    assert result.returncode == 1 and "another port" in result.stderr and not os.listdir()
