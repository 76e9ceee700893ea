"""Starts COUNT threads, which wait for a line and then work briefly."""

import sys
import threading


def work(begun):
    begun.wait()
    for _ in range(60000):
        pass


def main(count):
    begun = threading.Event()
    threads = [threading.Thread(target=work, args=[begun]) for _ in range(count)]
    for thread in threads:
        thread.start()
    print("ready", flush=True)
    sys.stdin.readline()
    begun.set()


main(int(sys.argv[1]))
