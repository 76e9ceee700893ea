"""Script stacks of every shape. For each it prints its own traceback, to compare with."""

import asyncio
import ctypes
import json
import sys
import threading
import time

tracebacks = {}


def burn(seconds=0.08):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        for _ in range(5000):
            pass


def witness():
    """Burns, and notes the stack above it under the name of its caller."""
    frames, frame = [], sys._getframe(1)
    while frame:
        code = frame.f_code
        name = getattr(code, "co_qualname", code.co_name)
        frames.insert(0, [name, code.co_filename, code.co_firstlineno, frame.f_lineno])
        frame = frame.f_back
    tracebacks[frames[-1][0]] = frames
    burn()


def café():
    witness()


def функция():
    witness()


def 𠮷野家():
    witness()


def inner_generator():
    yield witness()


def outer_generator():
    yield from inner_generator()


async def inner_coroutine():
    await asyncio.sleep(0)
    witness()


async def outer_coroutine():
    await inner_coroutine()


class Shape:
    def __init__(self, busy):
        if busy:
            witness()


def construct():
    for number in range(200):  # warm, so that the call is specialised
        Shape(number == 199)


def called_from_c():
    witness()


def without_gil(library):
    library.run(ctypes.c_double(0.1))


def in_thread():
    witness()


def shapes():
    library = ctypes.CDLL(sys.argv[2])
    café()
    функция()
    𠮷野家()
    list(outer_generator())
    asyncio.run(outer_coroutine())
    construct()
    library.call_back(ctypes.CFUNCTYPE(None)(called_from_c))
    without_gil(library)
    thread = threading.Thread(target=in_thread)
    thread.start()
    thread.join()
    far = "def far_apart():\n" + "    x = 1\n\n" * 3000 + "\n" * 500 + "    witness()\nfar_apart()"
    exec(compile(far, "généré.py", "exec"), {"witness": witness})


def recycle():
    """Functions that differ only in name, each freed before the next takes its place."""
    for number in range(40):
        space = {"burn": burn}
        exec(f"def made_{number:02}():\n    burn(0.01)\nmade_{number:02}()", space)
        space.clear()


def recurse(depth):
    return recurse(depth - 1) if depth > 1 else burn(0.3)


def deep():
    sys.setrecursionlimit(10000)
    recurse(int(sys.argv[2]))


def brief_calls():
    """From C into Python and out again, so that ticks fall while a frame is being linked in."""
    end = time.thread_time() + 1
    while time.thread_time() < end:
        list(map(lambda number: number, range(5000)))
        sum(number for number in range(5000))


def hostile():
    name = "a;b\nc\x1b[31m</script><img src=x onerror=document.title='owned'>\udc80 12"
    fields = {"co_name": name, "co_filename": "</script>\x1b]0;x\x07.py"}
    if sys.version_info >= (3, 11):
        fields["co_qualname"] = name
    threading.current_thread().name = "<b>\x1b[2Jmain"
    type(burn)(burn.__code__.replace(**fields), globals())(0.3)


def subinterpreter():
    from concurrent import interpreters

    child = interpreters.create()
    child.exec("def inside():\n    for _ in range(10_000_000): pass\ninside()")
    child.close()


print("ready", flush=True)
sys.stdin.readline()
globals()[sys.argv[1]]()
print(json.dumps(tracebacks))
