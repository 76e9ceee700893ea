"""A running `tracer serve`, and a client for it."""

import http.client
import re
import tempfile
from pathlib import Path

from harness import TIMEOUT, Attached, Profile


class Served(Attached):
    def __init__(self, *arguments, listen="127.0.0.1:0", **options):
        super().__init__("serve", "--listen", listen, *arguments, **options)
        self.port = int(re.search(r"serving on http://\S+:(\d+)/", self.messages)[1])
        self.address = f"http://127.0.0.1:{self.port}"

    def server_pid(self):
        pid = self.process.pid
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        (found,) = (c for c in children if Path(f"/proc/{c}/comm").read_text() == "tracer-http\n")
        return int(found)

    def send(self, path, method="GET", body=None, **headers):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=TIMEOUT)
        connection.request(method, path, body, headers)
        return connection

    def get(self, path, **options):
        return receive(self.send(path, **options))

    def profile(self, name):
        return as_profile(self.get(f"/debug/pprof/{name}"))

    def metric(self, series):
        found = re.search(rf"^{series} (\S+)$", self.get("/metrics")[1].decode(), re.M)
        return float(found[1]) if found else None


def receive(connection):
    """The status and the body."""
    response = connection.getresponse()
    answer = response.status, response.read()
    connection.close()
    return answer


def as_profile(answer):
    status, body = answer
    assert status == 200, body
    with tempfile.NamedTemporaryFile(dir=".") as file:
        file.write(body)
        file.flush()
        return Profile(file.name)
