"""Usage: python_holds.py. Holds objects in many ways, says how many it has of each type, and rests.

Each class is held in one way only, and all the program's data has the word "secret" in it.
"""

import array
import collections
import ctypes
import functools
import gc
import json
import sys
import threading
import types
import weakref

COUNT = 3000
MIB = 1 << 20


def make_class(name, **attributes):
    return type(name, (), attributes)


def many(name):
    kind = make_class(name)
    return [kind() for _ in range(COUNT)]


class Order:
    def __init__(self, number):
        self.lines = [Line(), Line()]
        self.customer = f"secret{number}"


class Line:
    __slots__ = ("price",)

    def __init__(self):
        self.price = Price()


class Price:
    pass


class Link:
    def __init__(self, rest):
        self.rest = rest


class Registry:
    members = many("Member")


class Table(dict):
    pass


def make_counter():
    seen = many("Enclosed")
    return lambda: len(seen)


@functools.lru_cache(maxsize=None)
def remembered(number, kind=make_class("Remembered")):
    return kind()


def suspended():
    pending = many("Suspended")
    yield len(pending)


def work(is_ready):
    backlog = many("Local")
    is_ready.set()
    threading.Event().wait()
    return backlog


def count_by_type():
    """The collector knows only containers, so this also follows their references."""
    pending, seen, counts = gc.get_objects(), set(), collections.Counter()
    own = {id(pending), id(seen), id(counts)}
    while pending:
        one = pending.pop()
        if id(one) not in seen and id(one) not in own:
            seen.add(id(one))
            counts[type(one).__name__] += 1
            pending.extend(gc.get_referents(one))
            if isinstance(one, dict):
                pending.extend(one)
            if isinstance(one, types.CodeType):
                pending += [one.co_consts, one.co_names]
    return counts


cache = sys.modules["app.cache"] = types.ModuleType("app.cache")
cache.TABLE = {f"secret{number}": Order(number) for number in range(50 * COUNT)}
IMPORTED = cache.TABLE
CHAIN = functools.reduce(lambda rest, _: Link(rest), range(COUNT), None)
QUEUE = collections.deque(many("Queued"))
UNIQUE = set(many("Unique"))
SUBCLASS = Table(enumerate(many("InSubclass")))
PAIRS = [(number * 1000, number + 0.5, {"secret": [number]}) for number in range(50 * COUNT)]
WEAK = [weakref.ref(member) for member in Registry.members]
RECORD = Price()
RECORD.__dict__.update(json.loads('{"secret_key": [1.5]}'))
globals()["".join(["secret", "_global"])] = [2.5]
BYTES, TEXT, NUMBER = bytes(MIB), "\u20ac" * MIB, 1 << (15 * MIB // 2)
BYTE_ARRAY, ARRAY = bytearray(MIB), array.array("d", [0]) * MIB
BUFFER = ctypes.create_string_buffer(MIB)
counter = make_counter()
generator = suspended()
next(generator)
for index in range(COUNT):
    remembered(index)
ctypes.pythonapi.Py_IncRef(ctypes.py_object(many("Forgotten")))
started = threading.Event()
threading.Thread(target=work, args=[started], daemon=True).start()
started.wait()

gc.collect()
truth = json.dumps(count_by_type())
print("ready")
print(truth, flush=True)
sys.stdin.readline()
