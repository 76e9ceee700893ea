"""Spins under a stack of DEPTH distinct functions, <module> included. For the benchmark.
At SIGUSR1 it prints how many rounds it has done, and the time."""

import signal
import sys
import time

DEPTH = int(sys.argv[1])
sys.setrecursionlimit(DEPTH + 1000)
rounds = 0
signal.signal(signal.SIGUSR1, lambda *_: print(rounds, time.monotonic(), flush=True))


def spin():
    global rounds
    print("ready", flush=True)
    total = 0
    while True:
        rounds += 1
        for number in range(1000):
            total = (total + number * number) % 1000003


source = "".join(f"def level_{n}():\n    level_{n + 1}()\n" for n in range(DEPTH - 2))
exec(compile(source + f"level_{DEPTH - 2} = spin\n", "levels.py", "exec"))
globals()["level_0"]()
