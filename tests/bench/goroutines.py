"""The time to attach to Prometheus, and a Go sample beside a C one of the same depth."""

import statistics
import time
from pathlib import Path

import harness
import measure
import peers
from native import DEPTH

ROOT_FRAMES = 1  # the C stack has this many more root frames than the Go one


def attach_to_prometheus():
    Path("empty.yml").touch()
    flags = ["--config.file=empty.yml", "--storage.tsdb.path=data", "--log.level=error"]
    flags += [f"--web.listen-address=127.0.0.1:{harness.free_port()}"]
    server = harness.spawn(harness.installed("prometheus/usr/bin/prometheus"), *flags)
    time.sleep(0.5)
    return measure.seconds_to_attach(server.pid)


def cost(options, *command):
    with peers.spinning(*command) as pid:
        return peers.run_once("tracer", peers.tracer(pid, options, "leaf"), options.seconds)


def run(options):
    programs = {
        "C": [harness.build("frames.c"), "spin", DEPTH],
        "Go": [harness.build("go_deep.go"), DEPTH + ROOT_FRAMES],
    }
    turns = [[cost(options, *words) for words in programs.values()] for _ in range(options.rounds)]
    (in_c, bpf_c), (in_go, bpf_go) = (
        [statistics.median(turn[side][key] for turn in turns) for key in ("recording", "bpf")]
        for side in range(2)
    )
    print(f"42 frames, {options.frequency} Hz for {options.seconds} s, median of {options.rounds}")
    rows = [["C", f"{in_c:.1f}", f"{bpf_c:.1f}"], ["Go", f"{in_go:.1f}", f"{bpf_go:.1f}"]]
    measure.table(["", "recording, us", "of it BPF"], rows)
    attach = statistics.median(attach_to_prometheus() for _ in range(options.rounds))
    return all(
        [
            measure.verdict("a Go sample, against one in C", in_go, in_c, " us"),
            measure.verdict("start to attached, for Prometheus", attach, 0.5, " s"),
        ]
    )
