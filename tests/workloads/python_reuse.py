"""Runs 40 functions in turn, each in the memory of the one before. Two more functions spell its
number in binary among its callers."""

import sys
import time
import types


def work():
    end = time.process_time() + 0.01
    while time.process_time() < end:
        sum(range(500))


def template():
    work()


def bit_0(rest, function):
    CALLERS[rest[0]](rest[1:], function) if rest else function()


def bit_1(rest, function):
    CALLERS[rest[0]](rest[1:], function) if rest else function()


def renamed(name):
    names = {"co_name": name, **({"co_qualname": name} if sys.version_info >= (3, 11) else {})}
    return types.FunctionType(template.__code__.replace(**names), globals())


CALLERS = {"0": bit_0, "1": bit_1}
print("ready", flush=True)
sys.stdin.readline()
for number in range(40):
    bit_0(f"{number:06b}", renamed(f"made_{number:02}"))
