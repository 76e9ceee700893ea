"""Work for GraalPy. Guests.java calls its functions. Those that it calls once return JSON."""

import json
import sys

noted = []


def traceback():
    frame, calls = sys._getframe(1), []
    while frame:
        calls.append((frame.f_code.co_name, frame.f_code.co_firstlineno, frame.f_lineno))
        frame = frame.f_back
    noted.append(tuple(calls[::-1]))


def burn(rounds):
    if not rounds:
        traceback()
    total = 0
    for number in range(rounds):
        total = (total * 31 + number) % 9973
    return total


def inner(rounds):
    return burn(rounds)


def middle(rounds):
    first = inner(rounds)
    return first + burn(rounds)


def numbers(rounds):
    for _ in range(3):
        yield burn(rounds)


class Tree:
    def visit(self, depth, rounds):
        if depth:
            return self.visit(depth - 1, rounds)
        return burn(rounds)


def nested(rounds):
    for _ in range(20):
        middle(rounds)


def generated(rounds):
    for _ in range(5):
        sum(numbers(rounds))


def recursive(rounds):
    for _ in range(10):
        Tree().visit(3, rounds)


def größe(rounds):
    total = 0
    for _ in range(200):
        total += inner(rounds // 20)
    return total


def step(total):
    for number in range(total % 7 + 100):
        total = (total * 31 + number) % 9973
    return total


def burn_once(rounds):
    total = 0
    for _ in range(rounds):
        total = step(total)
    return json.dumps(total)


def tracebacks(_):
    for _ in range(2):  # GraalPy's first traceback at a place may lack its outer frames
        noted.clear()
        for shape in (nested, generated, recursive, größe):
            shape(0)
    return json.dumps(list({stack[1:] for stack in noted}))
