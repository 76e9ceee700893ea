"""Spins beside COUNT idle threads and a sub-interpreter. For Python 3.13 or later."""

import sys
import threading
import time

import _interpreters


def spin(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        for _ in range(10000):
            pass


threading.stack_size(65536)
done = threading.Event()
_interpreters.create()
for _ in range(int(sys.argv[1])):
    threading.Thread(target=done.wait, daemon=True).start()
print("ready", flush=True)
sys.stdin.readline()
spin(float(sys.argv[2]))
