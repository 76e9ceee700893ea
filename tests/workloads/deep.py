"""Spins under a stack of DEPTH distinct functions, <module> included. For the benchmark."""

import sys

DEPTH = int(sys.argv[1])
sys.setrecursionlimit(DEPTH + 1000)


def spin():
    print("ready", flush=True)
    total = 0
    while True:
        for number in range(1000):
            total = (total + number * number) % 1000003


source = "".join(f"def level_{n}():\n    level_{n + 1}()\n" for n in range(DEPTH - 2))
exec(compile(source + f"level_{DEPTH - 2} = spin\n", "levels.py", "exec"))
globals()["level_0"]()
