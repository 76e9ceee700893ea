"""How much less work a Python program gets done in a second, by its own count. That includes the
timer interrupts and the caches that a tick empties, which no profiler's CPU time shows."""

import os
import signal
import statistics
import subprocess
import time

import measure
from harness import WORKLOADS, Attached
from sampling import DEPTH

WINDOW_SECONDS = 0.5
PAIRS_IN_A_ROUND = 8
MOST_PERCENT = 1


def pace(target):
    """Its rounds of work in a second."""

    def progress():
        target.send_signal(signal.SIGUSR1)
        return [float(word) for word in target.stdout.readline().split()]

    before = progress()
    time.sleep(WINDOW_SECONDS)
    rounds, seconds = (end - start for start, end in zip(before, progress()))
    return rounds / seconds


def percent_lost(target, frequency):
    """Against the windows just before and after."""
    before = pace(target)
    attached = Attached("-p", target.pid, "-F", frequency, "-o", "out.pb.gz")
    traced = pace(target)
    attached.finish(signal.SIGINT)
    return 100 - 200 * traced / (before + pace(target))


def run(options):
    command = [options.python, WORKLOADS / "deep.py", DEPTH]
    count, quartiles = PAIRS_IN_A_ROUND * options.rounds, {}
    with measure.start(*command, stdout=subprocess.PIPE) as target:
        os.sched_setaffinity(target.pid, {max(os.sched_getaffinity(0))})
        target.stdout.readline()
        # At the higher rate the cost stands out from the noise.
        for frequency in (options.frequency, 10 * options.frequency):
            losses = [percent_lost(target, frequency) for _ in range(count)]
            quartiles[frequency] = statistics.quantiles(losses)
        target.kill()
    rows = [[f"{hz} Hz", *(f"{value:.2f}" for value in row)] for hz, row in quartiles.items()]
    measure.table([f"work lost, % in {count} pairs", "lower quartile", "median", "upper"], rows)
    return measure.verdict("slowdown", quartiles[options.frequency][1], MOST_PERCENT, "%")
