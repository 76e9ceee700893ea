"""Functions with known shares, one that sleeps, and named threads that are born late."""

import json
import sys
import threading
import time

UNIT = float(sys.argv[1]) / 40
used = {"large": 0.0, "small": 0.0, "late": 0.0}


def large():
    start = time.thread_time()
    while time.thread_time() - start < 5 * UNIT:
        for _ in range(20000): pass  # noqa: E701 the line in large  # fmt: skip
    used["large"] += time.thread_time() - start


def small():
    start = time.thread_time()
    while time.thread_time() - start < 2 * UNIT:
        sum(range(20000))
    used["small"] += time.thread_time() - start


def sleeper():
    time.sleep(0.1)


def late():
    start = time.thread_time()
    while time.thread_time() - start < 6 * UNIT:
        for _ in range(20000):
            pass
    used["late"] += time.thread_time() - start


def main():
    for name in ("première", "作業者"):
        thread = threading.Thread(target=late, name=name)
        if name == "作業者":
            vars(thread)  # moves its attributes into a real dictionary
        thread.start()
        thread.join()
        for _ in range(2):
            large()  # the call of large
            sleeper()
            small()


print("ready", flush=True)
sys.stdin.readline()
main()
print(json.dumps(used))
