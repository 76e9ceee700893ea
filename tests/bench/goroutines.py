"""The time to attach to Prometheus, and a Go sample beside a C one of the same depth."""

import signal
import statistics
import time
from pathlib import Path

import harness
import measure
import peers
from native import DEPTH

ROOT_FRAMES = 2  # that C has more than Go


def attach_to_prometheus():
    Path("empty.yml").touch()
    flags = ["--config.file=empty.yml", "--storage.tsdb.path=data", "--log.level=error"]
    flags += [f"--web.listen-address=127.0.0.1:{harness.free_port()}"]
    server = harness.spawn(harness.installed("prometheus/usr/bin/prometheus"), *flags)
    time.sleep(0.5)
    started = time.monotonic()
    attached = harness.Attached("-p", server.pid, "-o", "out.pb.gz")
    seconds = time.monotonic() - started
    attached.finish(signal.SIGINT)
    harness.end_children()
    return seconds


def cost(title, options, *command):
    with peers.spinning(*command) as pid:
        medians = peers.compare(title, {"tracer": peers.tracer(pid, options, "leaf")}, options)
    return medians["tracer"]["recording"]


def run(options):
    in_c = cost(f"C, {DEPTH} calls deep", options, harness.build("frames.c"), "spin", DEPTH)
    in_go = cost("Go, as deep", options, harness.build("go_deep.go"), DEPTH + ROOT_FRAMES)
    attach = statistics.median(attach_to_prometheus() for _ in range(options.rounds))
    return all(
        [
            measure.verdict("a Go sample, against one in C", in_go, in_c, " us"),
            measure.verdict("start to attached, for Prometheus", attach, 0.5, " s"),
        ]
    )
