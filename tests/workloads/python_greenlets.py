"""Greenlets that wait, one of them under a native call, and two that burn CPU in turn."""

import json
import sys
import time

import gevent


def nap(_=None):
    gevent.sleep(1000)


def through_native_code():
    sorted([1], key=nap)


def burn(seconds):
    used = 0
    for _ in range(20):
        before = time.thread_time()
        while time.thread_time() < before + seconds:
            sum(range(300))
        used += time.thread_time() - before
        gevent.sleep(0)
    return used


def outside_any_task():
    sum(range(10**7))


def own_view(frame):
    return own_view(frame.f_back) + [[frame.f_code.co_name, frame.f_lineno]] if frame else []


waiting = [gevent.spawn(nap), gevent.spawn(through_native_code)]
gevent.sleep(0.01)
print("ready", flush=True)
if sys.argv[1] == "hang":
    input()
    print(json.dumps({f"greenlet-{id(one)}": own_view(one.gr_frame) for one in waiting}))
elif sys.argv[1] == "spin":
    gevent.spawn(burn, 10).join()
else:
    input()
    working = gevent.joinall([gevent.spawn(burn, 0.015), gevent.spawn(burn, 0.005)])
    print(json.dumps({f"greenlet-{id(one)}": one.value for one in working}))
    outside_any_task()
