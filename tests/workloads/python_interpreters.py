"""Runs code in the main interpreter and in a second one, and collects garbage in the first.
Prints the CPU time of each part, and how many collections there were."""

import gc
import json
import sys
import time

try:
    import _interpreters as interpreters
except ImportError:
    import _xxsubinterpreters as interpreters

SPIN = """
import time
end = time.thread_time() + %f
while time.thread_time() < end:
    for _ in range(10000): pass
"""


def timed(function, *arguments):
    start = time.thread_time()
    function(*arguments)
    return time.thread_time() - start


def collections():
    return sum(generation["collections"] for generation in gc.get_stats())


second = interpreters.create()
kept = [[] for _ in range(300_000)]
gc.disable()
before = collections()
print("ready", flush=True)
sys.stdin.readline()
truth = {"gc": sum(timed(gc.collect) for _ in range(40))}
truth["second"] = timed(interpreters.run_string, second, SPIN % 0.6)
truth["main"] = timed(exec, SPIN % 0.3) + truth["gc"]
truth["collections"] = collections() - before
print(json.dumps(truth), flush=True)
sys.stdin.readline()
