"""A small log pipeline, with the standard library only. `make demo` profiles it."""

import collections
import hashlib
import json
import random
import re
import sqlite3
import threading
import time
import zlib

REQUEST = re.compile(r"(\w+) (/\S*) (\d+) (\d+)ms")


def make_lines(count):
    pages = ["/", "/search", "/cart", "/checkout", "/login"]
    return [f"GET {random.choice(pages)} 200 {random.randrange(900)}ms" for _ in range(count)]


def parse(lines):
    for line in lines:
        _, page, status, took = REQUEST.match(line).groups()
        yield {"page": page, "status": int(status), "took": int(took)}


def summarise(requests):
    times = collections.defaultdict(list)
    for request in requests:
        times[request["page"]].append(request["took"])
    return {page: sorted(took)[len(took) // 2] for page, took in times.items()}


def store(database, requests):
    database.execute("delete from requests")
    database.executemany("insert into requests values (:page, :status, :took)", requests)


def archive(end):
    data = json.dumps(list(parse(make_lines(20000)))).encode()
    while time.monotonic() < end:
        hashlib.sha256(zlib.compress(data)).digest()


def main():
    end = time.monotonic() + 5
    threading.Thread(target=archive, args=(end,), name="archiver").start()
    database = sqlite3.connect(":memory:")
    database.execute("create table requests (page, status, took)")
    while time.monotonic() < end:
        requests = list(parse(make_lines(20000)))
        json.loads(json.dumps([summarise(requests), requests]))
        store(database, requests)


main()
