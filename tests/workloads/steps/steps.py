"""For tests/walks: the first turn notes its own stacks, and the last is stepped through."""

import json
import os
import sys

stacks = []


def note():
    frame, stack = sys._getframe(1), []
    while frame:
        stack.insert(0, [frame.f_code.co_name, frame.f_lineno])
        frame = frame.f_back
    stacks.append(stack)


def leaf(number):
    noting and note()
    return number + 1


def thrower():
    noting and note()
    raise ValueError


def middle():
    leaf(1)
    thrower()


def produce():
    noting and note()
    yield 1
    leaf(2)


def scenario():
    try:
        middle()
    except ValueError:
        noting and note()
    max(3, 4, key=leaf)
    for _ in produce():
        noting and note()
    sum(produce())


for turn in range(100):
    noting = turn == 0
    if turn == 99:
        print("ready", json.dumps(stacks), sep="\n", flush=True)
        os.read(0, 1)
    scenario()
os.read(0, 1)
