"""Whether the printed cost is true, and whether the bounds on attaching and on walks hold."""

import contextlib
import re
import signal
import statistics
import subprocess
import time

import measure
from harness import CACHE, TRACER, WORKLOADS, Profile, build, release, total
from java import java

UNITS = {"ns": 1, "us": 1e3, "µs": 1e3, "ms": 1e6, "s": 1e9}
WORK = {
    "steady": ("compute", 1_000_000),
    "calling": ("call", 500_000),
    "allocating": ("grow", 6_000),
    "forking": ("spawn", 250),
}
EVENTS = {
    "cpu": ["-F", 5000],
    "wall": ["-e", "wall", "-F", 5000],
    "rss": ["-e", "rss"],
    "vmem": ["-e", "vmem"],
    "heap": ["-e", "heap"],
    "calls": ["--func", "libc.so.6:malloc", "--func", "libc.so.6:fork"],
}
WITH_TRACEFS = [
    *("unshare", "--mount", "sh", "-c"),
    'mount -t tracefs none /sys/kernel/tracing; exec "$@"',
    "sh",
]
# The kernel's own timing of the timer interrupts that hit the workload.
INTERRUPT_TIMES = """
tracepoint:timer:hrtimer_expire_entry /pid == %d/ { @began[cpu] = nsecs; }
tracepoint:timer:hrtimer_expire_exit /@began[cpu]/ {
  printf("%%d\\n", nsecs - @began[cpu]); delete(@began[cpu]); }"""


@contextlib.contextmanager
def started(*command):
    workload = measure.start(*command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    assert workload.stdout.readline() == "ready\n", command
    yield workload
    workload.kill()
    workload.communicate()


def printed_ns(messages, pattern):
    number, unit = re.search(pattern.replace("T", r"([\d.,]+) (\S+)"), messages).groups()
    return float(number.replace(",", "")) * UNITS[unit]


def run_once(kind, count, flags=None):
    """The CPU time by the workload's own clock, and the cost that the tracer printed."""
    with started(build("memory_cost.c"), kind, count) as workload:
        tool = flags and measure.attached(measure.with_tracer("--children", *flags), workload.pid)
        with tool or contextlib.nullcontext() as profiler:
            release(workload)
            used = float(workload.stdout.readline()) * count
    return used, printed_ns(profiler.said, "cost: T to the target") if flags else 0


def added_and_printed(work, flags):
    """As shares of the time alone. The host's speed drifts, so that is taken on both sides."""
    before, _ = run_once(*work)
    traced, printed = run_once(*work, flags)
    alone = (before + run_once(*work)[0]) / 2
    return traced / alone - 1, printed / alone


def printed_cost(options):
    rows, worst, rounds = [], 1, 3 * options.rounds
    for name, work in WORK.items():
        for event, flags in EVENTS.items():
            runs = list(zip(*(added_and_printed(work, flags) for _ in range(rounds))))
            added, printed = map(statistics.median, runs)
            low, _, high = statistics.quantiles(runs[0])
            error = (high - low) / rounds**0.5
            is_resolved = max(added, printed) > 4 * error
            factor = max(added, printed) / max(min(added, printed), error)
            worst = max(worst, factor) if is_resolved else worst
            shares = f"{added:.1%} ± {error:.1%}", f"{printed:.1%}"
            rows.append([name, event, *shares, f"{factor:.2f}" if is_resolved else "in the noise"])
    print(f"CPU time added to the target, median of {rounds} runs")
    measure.table(["", "event", "by its clock", "printed", "factor"], rows)
    return [measure.verdict("printed cost against the target's clock, worst factor", worst, 1.5)]


def many_processes():
    def heap_in(pid):
        return [TRACER, "-p", pid, "--children", "-e", "heap", "-o", "out.pb.gz"]

    with started(build("idle_family.c"), 300) as family:
        began = time.monotonic()
        assert measure.start(*heap_in(family.pid), "-d", "1ms").wait() == 0
        whole = time.monotonic() - began
    delays = []
    with started(build("idle_family.c"), 500) as family:
        for after in (0.1, 0.3, 0.5, 0.7, 1, 2):
            profiler = measure.start(*heap_in(family.pid))
            time.sleep(after)
            began = time.monotonic()
            profiler.send_signal(signal.SIGTERM)
            profiler.wait()
            delays.append(time.monotonic() - began)
    return [
        measure.verdict("heap in 300 idle processes, to attach and exit", whole, 4, " s"),
        measure.verdict("with 500, from SIGTERM to the exit, at worst", max(delays), 1, " s"),
    ]


def interrupts_of(workload, seconds):
    """In us, and the profile of the same time."""
    command, ready = measure.with_bpftrace(INTERRUPT_TIMES % workload.pid)(workload.pid)
    with measure.attached(lambda _: ([*WITH_TRACEFS, *command], ready), workload.pid) as oracle:
        with measure.attached(measure.with_tracer(), workload.pid):
            time.sleep(seconds)
    times = sorted(int(line) / 1000 for line in re.findall(r"^\d+$", oracle.said, re.M))
    return times, Profile("out.pb.gz")


def longest_walks():
    python = WORKLOADS / "deep.py"
    targets = {
        "C, 1,000 frames": [build("frames.c"), "spin", 1000],
        "Python 3.11, 1,270": ["/usr/bin/python3", python, 1270],
        "Python 3.10, 240": [CACHE / "python-3.10/bin/python", python, 240],
        "Lua, 1,270": ["lua5.4", WORKLOADS / "script.lua", "deep", 1270],
        "Ruby, 1,270": [CACHE / "ruby-3.4/bin/ruby", WORKLOADS / "script.rb", "deep", 1270],
        "PHP, 1,270": ["php", "-n", WORKLOADS / "script.php", "deep", 1270],
        "Java, 1,000": [*java("17", "Shapes"), "deep", 1000],
    }
    rows, longest, cut = [], 0, 0
    for name, command in targets.items():
        with started(*command) as workload:
            release(workload)
            time.sleep(1)
            times, profile = interrupts_of(workload, 5)
        # The very longest are those in which the hypervisor took the CPU.
        usual_worst = times[len(times) * 995 // 1000]
        share = 100 * total(profile.having("[truncated]")) / profile.count
        longest, cut = max(longest, usual_worst), max(cut, share)
        rows.append([name, f"{usual_worst:.0f}", f"{times[-1]:.0f}", f"{share:.1f}%"])
    print("Timer interrupts in the target at 99 Hz, in us")
    measure.table(["", "99.5th percentile", "longest", "stacks cut"], rows)
    return [
        measure.verdict("an interrupt, 99.5th percentile", longest, 2000, " us"),
        measure.verdict("stacks of the documented depths that were cut", cut, 1, "%"),
    ]


def idle_threads():
    def tick_ns(count):
        command = [CACHE / "python-3.13/bin/python", WORKLOADS / "idle_threads.py", count, 60]
        with started(*command) as workload, measure.bpf_statistics():
            with measure.attached(measure.with_tracer(), workload.pid) as profiler:
                release(workload)
                time.sleep(1)  # the first tick searches the list of threads
                before = measure.bpf_ns(profiler.pid), measure.cpu_ns(workload.pid)
                time.sleep(5)
                in_bpf = measure.bpf_ns(profiler.pid) - before[0]
                return in_bpf / ((measure.cpu_ns(workload.pid) - before[1]) * 99 / 1e9)

    crowded, alone = (statistics.median(tick_ns(n) for _ in range(3)) / 1000 for n in (2000, 0))
    print(f"A tick in Python: {alone:.1f} us alone, {crowded:.1f} us beside 2,000 idle threads")
    return [measure.verdict("the factor between them", crowded / alone, 1.5)]


def run(options):
    return all(printed_cost(options) + many_processes() + longest_walks() + idle_threads())
