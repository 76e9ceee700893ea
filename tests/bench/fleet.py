"""`serve --all` under constant scraping, among 1,000 processes of mixed runtimes that come and go.
It runs in a guest, so that it sees nothing of this machine."""

import json
import statistics
import sys
from pathlib import Path

import harness
import measure
from containers import python_files
from harness import MIB, SYSTEM_PYTHON, build, number_in, require

sys.path.append(str(harness.ROOT / "tests/kernels"))
import guest  # noqa: E402

# Before 6.4, the kernel tells what a map may grow to, and not what it takes.
KERNEL = "6.12"
LIMIT_MEBIBYTES = 200

PYTHON = "import time\ndef work(): [n * n for n in range(5000)]\nwhile 1: work(); time.sleep(8)"
# Lua cannot sleep, so it waits for a child.
LUA = "function work() for _ = 1, 2e5 do end end while 1 do work() os.execute('exec sleep 30') end"
RUBY = "def work = 9000.times { |n| n * n }\nloop { work; sleep 8 }"
PHP = "function work() { for ($n = 0; $n < 9e4; $n++); } for (;;) { work(); sleep(8); }"
PERL = "sub work { my $sum; $sum += $_ for 1 .. 3000 } work(), sleep 8 while 1"
NODE = "setInterval(function work() { for (const end = Date.now() + 20; Date.now() < end;); }, 8e3)"
# A new file each time, as after a release, in a mount namespace that is no container.
RELEASED = "cp /worker /tmp/$$ && exec 3</tmp/$$ && rm /tmp/$$ && exec unshare -m /proc/self/fd/3"
NAMES_OF_WORK = {"work", "main.work", "Object#work"}

CROWD = [
    (400, ["/worker"]),
    (100, ["/bin/sh", "-c", RELEASED]),
    (150, [SYSTEM_PYTHON, "-S", "-c", PYTHON]),
    (150, ["/usr/bin/perl", "-e", PERL]),
    (100, ["/usr/bin/lua5.4", "-e", LUA]),
    (40, ["/usr/bin/php", "-n", "-r", PHP]),
    (30, ["/usr/bin/ruby", "--disable-all", "-W0", "-e", RUBY]),
    (25, ["/go_worker"]),
    (5, ["/usr/bin/node", "-e", NODE]),
]

SCRIPT = """
ip link set lo up
{python} -S /driver.py {seconds} /crowd.json >readings & driver=$!
until [ -e started ]; do sleep 1; done
sleep 10
tracer serve --all 2>serve.err & tracer=$!
until grep -q 'attached\\|error' serve.err; do sleep 1; done
echo $tracer $(cat /proc/$tracer/task/$tracer/children) >pids && mv pids watched
for round in $(seq {scrapes}); do
    wget -qO profile.$round.pb.gz 'http://127.0.0.1:6060/debug/pprof/profile?seconds=10' || exit
    wget -qO /tmp/metrics http://127.0.0.1:6060/metrics || exit
done
wait $driver || exit
kill -INT $tracer; wait $tracer
"""


def run_guest(seconds):
    commands = [command for count, command in CROWD for _ in range(count)]
    Path("crowd.json").write_text(json.dumps(commands))
    files = {
        "/bin/tracer": harness.TRACER,
        "/driver.py": harness.WORKLOADS / "fleet/driver.py",
        "/crowd.json": "crowd.json",
        "/worker": build("fleet/worker.c"),
        "/go_worker": build("fleet/go_worker.go"),
        **{f"/usr/bin/{name}": require(name) for name in ("perl", "lua5.4", "php", "ruby", "node")},
        **python_files(),
    }
    script = SCRIPT.format(python=SYSTEM_PYTHON, seconds=seconds, scrapes=seconds // 10)
    kernel = guest.kernel_image(KERNEL)
    ran = guest.run(kernel, script, files, "fleet", guest.STEADY_CLOCK, timeout=600 + 10 * seconds)
    assert ran.status == 0, ran.log + (ran.files / "serve.err").read_text()
    return ran.files


def run(options):
    folder = run_guest(30 * options.seconds)
    said = (folder / "serve.err").read_text()
    readings = [json.loads(line) for line in (folder / "readings").read_text().splitlines()]
    series = {
        "resident and maps, MiB": [(each["VmRSS"] + each["maps"]) / MIB for each in readings],
        "anonymous memory, MiB": [each["RssAnon"] / MIB for each in readings],
        "maps, MiB": [each["maps"] / MIB for each in readings],
        "descriptors": [each["descriptors"] for each in readings],
    }
    medians = {
        name: [statistics.median(part) for part in measure.quarters(values)]
        for name, values in series.items()
    }
    profiles = [harness.Profile(path) for path in folder.glob("profile.*")]
    working = [s for each in profiles for s in each.samples if NAMES_OF_WORK & {*s.names}]
    named = {sample.labels["process"] for sample in working}
    print(said, f"{readings[-1]['elapsed']:.0f} s; work() was named in {sorted(named)}", sep="")
    rows = [[name, *(f"{value:.1f}" for value in values)] for name, values in medians.items()]
    measure.table(["median of each quarter", "1st", "2nd", "3rd", "4th"], rows)
    peak = max(each["VmHWM"] + each["maps"] for each in readings) / MIB
    # Perl has no walker, and a released program is named after its descriptor.
    runtimes = {"worker", "3", "go_worker", "python3", "lua5.4", "php", "ruby", "node"}
    verdicts = [
        ("peak of the tracer, its server and its maps", peak, LIMIT_MEBIBYTES, " MiB"),
        *((f"growth of {name}", row[3] / row[1], 1.1, " times") for name, row in medians.items()),
        ("samples lost", number_in(said, "N lost"), 0),
        ("notes of other losses", said.count("exit lost") + said.count("not followed"), 0),
        ("runtimes whose work was never named", len(runtimes - named), 0),
    ]
    return all([measure.verdict(*verdict) for verdict in verdicts])
