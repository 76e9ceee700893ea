"""Leaks in one function and churns in another. It ends without freeing what it kept."""

import os
import sys

kept = []


def leak(size):
    kept.append(b"x" * size)


def churn(size):
    return len(b"y" * size)


def main(size, rounds):
    print("ready", flush=True)
    sys.stdin.readline()
    for _ in range(rounds):
        leak(size)
        for _ in range(3):
            churn(size // 4)
    os._exit(0)


main(*map(int, sys.argv[1:]))
