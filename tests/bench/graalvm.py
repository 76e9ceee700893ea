"""Sampling a warm GraalPy, beside Truffle's own sampler, and attaching to a Native Image."""

import signal
import statistics

import measure
from graal import ask, start_guests, waiting_compiler
from harness import Attached, end_children

WARM_UP_SECONDS = 15


def cpu_for_rounds(guests, rounds):
    before = measure.cpu_ns(guests.pid)
    ask(guests, f"rounds {rounds}")
    return measure.cpu_ns(guests.pid) - before


def traced(guests, rounds):
    """The target's CPU time, then BPF's and the tracer's as percentages of it. The tracer's is
    given for two passes, since in the first it has to name each new place in the code."""
    attached = Attached("-p", guests.pid, "-o", "out.pb.gz")
    tracer, costs = attached.process.pid, []
    for _ in range(2):
        before = measure.bpf_ns(tracer), measure.cpu_ns(tracer)
        used = cpu_for_rounds(guests, rounds)
        bpf, own = measure.bpf_ns(tracer) - before[0], measure.cpu_ns(tracer) - before[1]
        costs.append(100 * own / used)
    attached.finish(signal.SIGINT)
    return used, 100 * bpf / used, *costs


def warm(*flags):
    guests = start_guests(*flags)
    ask(guests, f"work {WARM_UP_SECONDS}")
    return guests


def attach_to_image():
    compiler = waiting_compiler()
    return measure.seconds_to_attach(compiler.pid)


def run(options):
    guests, with_sampler = warm(), warm("-Dpolyglot.cpusampler=true")
    rounds = int(1000 * options.seconds * 1e9 / cpu_for_rounds(guests, 1000))
    turns = []
    for _ in range(options.rounds):
        alone = cpu_for_rounds(guests, rounds)
        used, *costs = traced(guests, rounds)
        sampled = cpu_for_rounds(with_sampler, rounds)
        turns.append([*costs, 100 * (used / alone - 1), 100 * (sampled / alone - 1)])
    end_children()
    bpf, at_first, own, added, added_by_peer = map(statistics.median, zip(*turns))
    print(f"GraalPy for {options.seconds} s, in % of its CPU time; medians of {options.rounds}")
    measure.table(
        ["", "added to the same work", "in BPF", "in the tracer, at first", "then"],
        [
            ["tracer", f"{added:.1f}", f"{bpf:.2f}", f"{at_first:.2f}", f"{own:.2f}"],
            ["--cpusampler", f"{added_by_peer:.1f}", "", "", ""],
        ],
    )
    attach = statistics.median(attach_to_image() for _ in range(options.rounds))
    return all(
        [
            measure.verdict("BPF and the tracer, of the target's CPU", bpf + own, 1, "%"),
            measure.verdict("start to attached, for Closure Compiler", attach, 1, " s"),
        ]
    )
