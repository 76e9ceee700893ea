"""Every event for 20 minutes, against targets that keep making threads, processes and code."""

import os
import signal
import statistics
import time
from pathlib import Path

import harness
import measure
from harness import EVERYTHING
from periods import ROUNDS_PER_FORK, own_mebibytes

RATE = 999
PERIOD_SECONDS = 10


def run(options):
    seconds = 120 * options.seconds
    churn = [harness.SYSTEM_PYTHON, harness.WORKLOADS / "churn.py", ROUNDS_PER_FORK]
    workloads = [harness.start(*churn) for _ in range(2)]
    with open("messages", "w") as messages:
        tracer = harness.spawn(
            *(harness.TRACER, "-p", ",".join(str(each.pid) for each in workloads), "--children"),
            *(*EVERYTHING, "-F", RATE, "--every", PERIOD_SECONDS, "-o", "soak.pb.gz"),
            *("--stats", "stats.jsonl", "--stats-interval", PERIOD_SECONDS / 2),
            stderr=messages,
        )
    harness.wait_until(lambda: "tracer: attached" in Path("messages").read_text())
    for workload in workloads:
        harness.release(workload)
    readings = []
    for _ in range(seconds):
        time.sleep(1)
        descriptors = len(os.listdir(f"/proc/{tracer.pid}/fd"))
        maps = measure.map_bytes(tracer.pid) / 2**20
        readings.append([own_mebibytes(tracer.pid), maps, descriptors])
    for workload in workloads:
        workload.send_signal(signal.SIGSTOP)
    time.sleep(1)
    dropped = harness.dropped_ticks(tracer.pid)
    tracer.send_signal(signal.SIGINT)
    tracer.wait()
    said = Path("messages").read_text()
    for workload in workloads:
        workload.send_signal(signal.SIGCONT)
    made = sum(int(workload.communicate("")[0]) for workload in workloads)
    assert tracer.returncode == 0, said[-2000:]

    rows, verdicts = [], []
    for name, values in zip(["tracer, MiB", "maps, MiB", "descriptors"], zip(*readings)):
        quarters = [statistics.median(part) for part in measure.quarters(values)]
        rows.append([name, *(f"{value:.1f}" for value in quarters)])
        verdicts.append((f"growth of {name}", quarters[3] / quarters[1], 1.1, " times"))
    written = sum(harness.Profile(path).count for path in Path().glob("soak.cpu.*"))
    # The tracer reports as lost the ticks that BPF counted by thread and that gave no sample.
    totals = said[said.rindex("recorded for"):]
    ticks = harness.number_in(totals, "N samples,") + harness.number_in(totals, "N lost")
    print(f"{seconds} s, {made:,} functions: {ticks:,} ticks, {written:,} written,", end=" ")
    print(f"{dropped:,} dropped by BPF")
    measure.table(["median of each quarter", "1st", "2nd", "3rd", "4th"], rows)
    verdicts.append(("ticks neither written nor lost", abs(ticks - written - dropped), 0))
    return all([measure.verdict(*verdict) for verdict in verdicts])
