"""Real servers, on loopback."""

import contextlib
import signal
import socket
import subprocess
import urllib.request

from harness import TIMEOUT, WORKLOADS, require, spawn


@contextlib.contextmanager
def serving(*command, stop, **options):
    """Lets the server end its own workers."""
    server = spawn(*command, stderr=subprocess.DEVNULL, **options)
    try:
        yield server
    finally:
        server.send_signal(stop)
        server.wait(TIMEOUT)


@contextlib.contextmanager
def gunicorn(module, workers):
    """Yields the server, and a function that fetches a path from it."""
    with socket.create_server(("127.0.0.1", 0)) as listener, serving(
        *(require("gunicorn"), f"-w{workers}", f"-bfd://{listener.fileno()}"),
        *("--pythonpath", WORKLOADS, f"{module}:application"),
        stop=signal.SIGINT,
        pass_fds=[listener.fileno()],
    ) as server:
        address = f"http://127.0.0.1:{listener.getsockname()[1]}/"
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        yield server, lambda path="": direct.open(f"{address}{path}").read()
