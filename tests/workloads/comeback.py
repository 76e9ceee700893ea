"""Runs a function, then threads and processes that end, and that function after each pause."""

import os
import sys
import threading
import time


def old_friend():
    end = time.thread_time() + 0.1
    block = bytearray(1 << 20)
    while time.thread_time() < end:
        os.getppid()
    return block


def passing(number):
    names = {"ask": os.getppid}
    exec(f"def passing_{number}(): return bytearray(1 << 20), ask(), sum(range(99999))", names)
    names[f"passing_{number}"]()


print("ready", flush=True)
sys.stdin.readline()
for number in range(100):
    thread = threading.Thread(target=passing, args=[number])
    thread.start()
    thread.join()
    if number % 4 == 0 and os.fork() == 0:
        os._exit(0)
    elif number % 4 == 0:
        os.wait()
while True:
    old_friend()
    print("done", flush=True)
    if not sys.stdin.readline():
        break
