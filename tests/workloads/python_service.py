"""Usage: python_service.py LEAK. Serves requests beside garbage and a bounded cache, and leaks.

For each line that it reads, it prints the bytes that it has leaked and the CPU time for a request.
"""

import collections
import ctypes
import json
import select
import sqlite3
import sys
import time

DOCUMENT = json.dumps([{"id": i, "name": f"n{i}", "text": "x" * 600} for i in range(200)])
CACHE = collections.OrderedDict()
CACHE_SIZE = 1000
KEPT = []

libc = ctypes.CDLL(None)
libc.malloc.restype = ctypes.c_void_p
database = sqlite3.connect(":memory:")
database.execute("create table kept (data)")


def parse():
    return len(json.loads(DOCUMENT))


def remember(number):
    CACHE[number] = number.to_bytes(8, "little") * 1000
    if len(CACHE) > CACHE_SIZE:
        CACHE.popitem(last=False)


def leak_small(number):
    pairs = [(f"user{number * 200 + i}", float(i)) for i in range(200)]
    KEPT.append(pairs)
    return sys.getsizeof(pairs) + 200 * sum(map(sys.getsizeof, [pairs[0], *pairs[0]]))


def leak_numpy(number):
    import numpy

    KEPT.append(numpy.ones(4096))
    return KEPT[-1].nbytes


def leak_library(number):
    """SQLite keeps the pages of this table in memory from malloc."""
    database.execute("insert into kept values (zeroblob(32000))")
    return 32000


def leak_ctypes(number):
    for _ in range(8):
        ctypes.memset(libc.malloc(4096), 1, 4096)
    return 8 * 4096


def serve(leak):
    number = leaked = 0
    for number in range(CACHE_SIZE):
        remember(number)
    leak(number)
    print("ready", flush=True)
    first, started = number, time.process_time()
    while True:
        number += 1
        parse()
        remember(number)
        leaked += leak(number)
        if select.select([sys.stdin], [], [], 0.002)[0]:
            if not sys.stdin.readline():
                return
            used = time.process_time() - started
            print(leaked, used / (number - first), flush=True)
            first, started, leaked = number, time.process_time(), 0


serve(globals()["leak_" + sys.argv[1]])
