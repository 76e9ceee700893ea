"""As steps.py, with loops that are hot enough for CPython to compile them."""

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
    return number * 1000 % 7


def key(count):
    noting and note()
    for number in range(count):
        leaf(number)
    return count


def scenario():
    for count in range(3):
        max(count, 2, key=key)
        str(leaf(count))


for turn in range(20000):
    noting = turn == 0
    if turn == 19999:
        print("ready", json.dumps(stacks), sep="\n", flush=True)
        os.read(0, 1)
    scenario()
os.read(0, 1)
