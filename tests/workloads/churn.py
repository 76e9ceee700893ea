"""Keeps making threads, processes and functions, until its input ends. One thread sleeps all along,
under a block and a mapping that it keeps. Prints how many functions it made."""

import mmap
import os
import sys
import threading

SOURCE = """
def made_{number}():
    block = bytearray(1 << 20)
    mmap.mmap(-1, 4096).close()
    for _ in range(60000):
        pass
    os.getppid()
"""


def run_new(number):
    names = {"mmap": mmap, "os": os}
    exec(compile(SOURCE.format(number=number), f"file_{number}.py", "exec"), names)
    names[f"made_{number}"]()


def keep_and_sleep(ended):
    kept = bytearray(8 << 20), mmap.mmap(-1, 32 << 20)
    while os.read(0, 1):  # sys.stdin would add a buffer to what is kept
        pass
    ended.set()
    return kept


def main(rounds_per_fork):
    print("ready", flush=True)
    sys.stdin.readline()
    ended = threading.Event()
    threading.Thread(target=keep_and_sleep, args=[ended], name="sleeper").start()
    number = 0
    while not ended.wait(0.002):
        thread = threading.Thread(target=run_new, args=[number], name=f"thread_{number}")
        thread.start()
        thread.join()
        run_new(number + 1)
        number += 2
        if rounds_per_fork and number % (2 * rounds_per_fork) == 0:
            if os.fork() == 0:
                run_new(-number % 10**9)
                os.execv("/bin/true", ["true"])
            os.wait()
    print(number, flush=True)
    os._exit(0)


main(int(sys.argv[1]))
