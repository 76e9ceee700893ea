"""Whether memory stays flat under --every and `serve`, while the target keeps making threads,
processes, stacks and functions."""

import contextlib
import re
import shutil
import signal
import statistics
import tempfile
import threading
import time
from pathlib import Path

import harness
import measure
from harness import EVERYTHING
from serving import Served

ROUNDS_PER_FORK = 10


def own_mebibytes(pid):
    """Not the pages of mapped files, which the kernel takes back when it wants to."""
    status = Path(f"/proc/{pid}/status").read_text()
    return int(re.search(r"RssAnon:\s+(\d+)", status)[1]) / 1024


def scrape(served, is_over):
    while not is_over.wait(0.2):
        for path in ("/debug/pprof/profile?seconds=1", "/debug/pprof/heap", "/metrics", "/"):
            assert served.get(path)[0] == 200


@contextlib.contextmanager
def recording(flags):
    """Yields the tracer and the pids of its processes."""
    folder = tempfile.mkdtemp(dir=".")
    attached = harness.Attached(*flags, "-o", f"{folder}/out.pb.gz")
    yield attached, [attached.process.pid]
    attached.finish(signal.SIGINT)
    shutil.rmtree(folder)


@contextlib.contextmanager
def serving(flags):
    served, is_over = Served(*flags), threading.Event()
    client = threading.Thread(target=scrape, args=[served, is_over])
    client.start()
    yield served, [served.process.pid, served.server_pid()]
    is_over.set()
    client.join()
    served.finish(signal.SIGINT)


def watch(tool, flags, seconds):
    """MiB at each second, for each process and for the maps; and the share of a CPU."""
    workload = harness.start(harness.SYSTEM_PYTHON, harness.WORKLOADS / "churn.py", ROUNDS_PER_FORK)
    readings = []
    with tool(["-p", workload.pid, "--children", "-F", 999, *flags]) as (attached, pids):
        threading.Thread(target=attached.process.stderr.read, daemon=True).start()
        harness.release(workload)
        before = sum(map(measure.cpu_ns, pids))
        for _ in range(seconds):
            time.sleep(1)
            readings.append([*map(own_mebibytes, pids), measure.map_bytes(pids[0]) / 2**20])
        share = (sum(map(measure.cpu_ns, pids)) - before) / seconds / 1e7
    made = int(workload.communicate("")[0])
    harness.end_children()
    return list(zip(*readings)), share, made


def run(options):
    seconds = 12 * options.seconds
    cases = {
        "one period, all events": (recording, EVERYTHING, seconds // 4, False),
        "--every 1s, cpu": (recording, ["--every", "1s"], seconds, True),
        "--every 1s, all events": (recording, ["--every", "1s", *EVERYTHING], seconds, True),
        "serve, all events": (serving, EVERYTHING, 2 * seconds, True),
    }
    rows, verdicts = [], []
    for name, (tool, flags, length, should_be_flat) in cases.items():
        series, share, made = watch(tool, flags, length)
        parts = ["tracer", "server", "maps"] if len(series) == 3 else ["tracer", "maps"]
        for part, values in zip(parts, series):
            # The server's sums fill and start again, so their peak is what must not rise.
            middle = max if part == "server" else statistics.median
            quarters = [middle(part) for part in measure.quarters(values)]
            facts = [length, made, f"{share:.1f}%"] if part == "tracer" else [""] * 3
            rows.append([f"{name}: {part}", *(f"{value:.1f}" for value in quarters), *facts])
            if should_be_flat:
                verdicts.append((f"{name}: growth of the {part}", quarters[3] / quarters[1], 1.1))
    print("MiB in each quarter of a run, against a target that churns")
    measure.table(["", "1st", "2nd", "3rd", "4th", "seconds", "functions", "CPU"], rows)
    return all([measure.verdict(*verdict, " times") for verdict in verdicts])
