"""Works in a function whose code object points at no names, between two that are sound."""

import ctypes
import sys
import time


def work():
    end = time.thread_time() + 0.3
    while time.thread_time() < end:
        pass


def damaged():
    work()


def main():
    code = damaged.__code__
    words = (ctypes.c_size_t * 24).from_address(id(code))
    names = {id(code.co_name), id(code.co_filename), id(code.co_linetable)}
    saved = {index: word for index, word in enumerate(words) if word in names}
    for index in saved:
        words[index] = 0xDEAD0000
    damaged()
    for index, word in saved.items():
        words[index] = word


print("ready", flush=True)
sys.stdin.readline()
main()
