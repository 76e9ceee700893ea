"""Steady requests, and a spike of 300 ms in the same functions. Prints its start and end."""

import json
import sys
import time


def burn(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        sum(range(500))


def validate(seconds):
    burn(seconds)


def render():
    burn(0.0015)


def serve(seconds):
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        validate(0.0005)
        render()
        time.sleep(0.018)


print("ready", flush=True)
input()
serve(0.6 * float(sys.argv[1]))
began = time.time()
validate(0.3)
ended = time.time()
time.sleep(0.1)
serve(0.4 * float(sys.argv[1]))
print(json.dumps([began, ended]))
