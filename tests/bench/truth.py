"""Whether work on timers gets its true share, and what `wall` costs a thread that waits often."""

import contextlib
import statistics

import harness
import measure
import timers

RUNS = 10
SECONDS = 4
WAIT_PERIOD_US = 100


def work_on_timers(seconds):
    rows, worst, spread = [], 0, 0
    for name, period_us in timers.PERIODS_US.items():
        runs = [timers.deviations(period_us, seconds, seed) for seed in range(RUNS)]
        jobs = [value for run in runs for job, value in run.items() if job != "main"]
        totals = [run["main"] for run in runs]
        usual = [statistics.fmean(value**2 for value in each) ** 0.5 for each in (jobs, totals)]
        largest = [max(map(abs, each)) for each in (jobs, totals)]
        worst, spread = max(worst, *largest), max(spread, *usual)
        rows.append([name, *(f"{value:.2f}" for value in usual + largest)])
    print(f"Errors in {RUNS} runs of {seconds} s, in standard deviations of random sampling")
    measure.table(["timer", "a job, rms", "total, rms", "a job, worst", "total, worst"], rows)
    harness.end_children()
    return [
        measure.verdict("work on a timer, rms error", spread, 1.3),
        measure.verdict("work on a timer, worst error", worst, 4),
    ]


def cpu_per_wait(is_traced):
    workload = harness.start(harness.build("frequent_waits.c"))
    tool = measure.with_tracer("-e", "wall")
    with measure.attached(tool, workload.pid) if is_traced else contextlib.nullcontext():
        return float(workload.communicate("\n")[0])


def frequent_waits(rounds):
    pairs = [(cpu_per_wait(False), cpu_per_wait(True)) for _ in range(3 * rounds)]
    alone = statistics.median(pair[0] for pair in pairs)
    added = statistics.median(traced - untraced for untraced, traced in pairs)
    print(f"A thread that waits 10,000 times a second, median of {len(pairs)} pairs")
    rows = [["alone", f"{alone:.2f} us"], ["wall", f"{added:+.2f} us"]]
    measure.table(["", "CPU for each wait"], rows)
    harness.end_children()
    share = 100 * added / WAIT_PERIOD_US
    return [measure.verdict("wall, of that thread's time", share, 5, "%")]


def run(options):
    return all(frequent_waits(options.rounds) + work_on_timers(SECONDS))
