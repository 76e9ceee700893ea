"""The cost of a sample 40 script frames deep in each runtime, and rbspy's for Ruby."""

import shutil
import statistics
import subprocess

import measure
from harness import CACHE, TRACER, WORKLOADS
from sampling import run_once

DEPTH = 40
NODE_FLAGS = ["--perf-basic-prof", "--interpreted-frames-native-stack"]
TARGETS = {
    "Lua 5.4": ["lua5.4", WORKLOADS / "script.lua"],
    "Ruby 3.4": [CACHE / "ruby-3.4/bin/ruby", WORKLOADS / "script.rb"],
    "PHP": ["php", "-n", WORKLOADS / "script.php"],
    "Node.js": [shutil.which("node"), *NODE_FLAGS, WORKLOADS / "script.js"],
}


def count_samples():
    return sum(int(line.rsplit(" ", 1)[1]) for line in open("out.folded") if "burn" in line)


def tools(name, pid, options):
    rate, seconds = options.frequency, options.seconds
    yield name, "tracer", [TRACER, "-p", pid, "-F", rate, "-d", seconds, "-o", "out.folded"]
    if name.startswith("Ruby"):
        command = [CACHE / "rbspy/bin/rbspy", "record", "-s", "-p", pid, "-r", rate, "-d", seconds]
        command += ["--format", "collapsed", "-f", "out.folded", "--raw-file", "raw"]
        yield "rbspy", "rbspy", command
        yield "rbspy --nonblocking", "rbspy", [*command, "--nonblocking"]


def run(options):
    runs = {}
    for name, command in TARGETS.items():
        target = measure.start(*command, "deep", DEPTH, stdout=subprocess.PIPE)
        try:
            target.stdout.readline()
            for _ in range(options.rounds):
                for row, tool, words in tools(name, target.pid, options):
                    runs.setdefault(row, []).append(
                        run_once(tool, words, count_samples, options.seconds)
                    )
        finally:
            target.kill()
            target.wait()
    cost, bpf = (
        {row: statistics.median(run[key] for run in all) for row, all in runs.items()}
        for key in ("recording", "bpf")
    )
    print(f"{DEPTH} frames, {options.frequency} Hz, median of {options.rounds}")
    measure.table(
        ["", "a sample, us", "of it BPF"],
        [[row, f"{cost[row]:.1f}", f"{bpf[row]:.1f}"] for row in runs],
    )
    verdicts = [measure.verdict(f"a sample of {name}", cost[name], 20, " us") for name in TARGETS]
    verdicts.append(
        measure.verdict(
            "Ruby, against 1/10 of rbspy's", cost["Ruby 3.4"], cost["rbspy"] / 10, " us"
        )
    )
    return all(verdicts)
