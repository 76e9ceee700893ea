"""Two threads that contend for the GIL, and one that never wakes."""

import sys
import threading


def compute():
    while True:
        sum(range(1000))


def wait_forever():
    threading.Event().wait()


for name, job in (("idle", wait_forever), ("one", compute), ("two", compute)):
    threading.Thread(target=job, name=name, daemon=True).start()
print("ready", flush=True)
sys.stdin.readline()
