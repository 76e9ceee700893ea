"""A pool of 100 processes, each of which works now and then."""

import os
import sys
import time

for _ in range(99):
    if not os.fork():
        while True:
            sum(range(20000))
            time.sleep(0.1)
print("ready", flush=True)
sys.stdin.readline()
