"""Threads that hang. SIGUSR1 prints faulthandler's view of them. With `busy`, two others compete
for the GIL, and the one that has it keeps it."""

import faulthandler
import re
import signal
import socket
import sys
import threading
import time

first, second = threading.Lock(), threading.Lock()
ends = socket.socketpair()


def transfer(source, target):
    with source:
        time.sleep(0.05)
        with target:
            pass


def read_reply():
    ends[0].recv(1)


def hog():
    time.sleep(0.2)
    re.match("(a*)*b", "a" * 100)  # line in hog


def starve():
    while True:
        time.sleep(0.01)


def start(name, function, *arguments):
    thread = threading.Thread(target=function, name=name, args=arguments, daemon=True)
    thread.start()
    return thread


faulthandler.register(signal.SIGUSR1, sys.stdout)
start("reader \x1b[2J", read_reply)
start("worker-B", transfer, second, first)
last = start("worker-A", transfer, first, second)
if "busy" in sys.argv:
    start("starved", starve)
    start("hog", hog)
time.sleep(0.1)
print("ready", flush=True)
last.join()
