"""Callers that wait on one socket, at one depth, for 100 us to 1 s. Prints how long each took."""

import collections
import json
import os
import socket
import struct
import sys
import time

spent = collections.Counter()
ours, theirs = socket.socketpair()
if not os.fork():
    ours.close()
    while message := theirs.recv(8):
        time.sleep(*struct.unpack("d", message))
        theirs.send(b"!")
    os._exit(0)


def ask(seconds, times):
    for _ in range(times):
        ours.send(struct.pack("d", seconds))
        ours.recv(1)


def ask_cache():
    ask(0.0001, 40)


def ask_index():
    ask(0.002, 3)


def ask_database():
    ask(0.03, 1)


def ask_archive():
    ask(1, 1)


def handle(number):
    for caller in [ask_cache, ask_database, ask_index] + [ask_archive] * (number == 50):
        start = time.monotonic()
        caller()
        spent[caller.__name__] += time.monotonic() - start


if __name__ == "__main__":
    print("ready", flush=True)
    sys.stdin.readline()
    for number in range(100):
        handle(number)
    print(json.dumps(spent))
