"""The cost of a sample 40 script frames deep in each runtime, beside Python's and rbspy's."""

import measure
import peers
import sampling
from harness import CACHE, WORKLOADS

DEPTH = 40
TARGETS = {
    "Lua 5.4": ["lua5.4", WORKLOADS / "script.lua"],
    "Ruby 3.4": [CACHE / "ruby-3.4/bin/ruby", WORKLOADS / "script.rb"],
    "PHP": ["php", "-n", WORKLOADS / "script.php"],
}


def tools(name, pid, options):
    yield "tracer", peers.tracer(pid, options, "burn")
    for flags in ([], ["--nonblocking"]) if name.startswith("Ruby") else ():
        command = [CACHE / "rbspy/bin/rbspy", "record", "-s", "-p", pid, "-r", options.frequency]
        command += ["-d", options.seconds, "--format=collapsed", "-f", "out", "--raw-file", "raw"]
        tool = peers.Tool(command + flags, lambda: peers.count_folded("out", "burn"))
        yield " ".join(["rbspy", *flags]), tool


def run(options):
    python = sampling.compare(options.python, sampling.DEPTH, lambda *_: {}, options)["tracer"]
    verdicts = []
    for name, command in TARGETS.items():
        with peers.spinning(*command, "deep", DEPTH) as pid:
            medians = peers.compare(
                f"{name}, {DEPTH} frames", dict(tools(name, pid, options)), options
            )
        cost = medians["tracer"]["recording"]
        verdicts.append(measure.verdict("a sample, against Python", cost, python["recording"], " us"))
        if "rbspy" in medians:
            verdicts.append(peers.verdict(medians, "rbspy", 10))
        print()
    return all(verdicts)
