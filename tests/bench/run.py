"""`make bench`. ARGS chooses parts and lengths; see --help."""

import argparse
import contextlib
import os
import sys
import tempfile

import answers
import contexts
import fleet
import goroutines
import graalvm
import leaks
import measure
import memory
import native
import nodejs
import periods
import probes
import reports
import runtimes
import safety
import sampling
import scale
import slowdown
import soak
import starlark
import trees
import truth

PARTS = {
    "safety": safety.run,
    "truth": truth.run,
    "sampling": sampling.run,
    "slowdown": slowdown.run,
    "native": native.run,
    "go": goroutines.run,
    "scale": scale.run,
    "runtimes": runtimes.run,
    "node": nodejs.run,
    "starlark": starlark.run,
    "graal": graalvm.run,
    "probes": probes.run,
    "memory": memory.run,
    "leaks": leaks.run,
    "answers": answers.run,
    "contexts": contexts.run,
    "trees": trees.run,
    "reports": reports.run,
    "periods": periods.run,
    "fleet": fleet.run,
    "soak": soak.run,
}

parser = argparse.ArgumentParser()
parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}; default: all")
parser.add_argument("--rounds", type=int, default=5)
parser.add_argument("--seconds", type=int, default=10, help="of each sampling run")
parser.add_argument("--frequency", type=int, default=99)
parser.add_argument("--python", default="/usr/bin/python3", help="the interpreter to profile")
options = parser.parse_args()


def run_part(name):
    goes_by_the_targets_clock = name in ("safety", "truth", "leaks", "slowdown")
    with contextlib.nullcontext() if goes_by_the_targets_clock else measure.bpf_statistics():
        return PARTS[name](options)


with tempfile.TemporaryDirectory() as folder:
    os.chdir(folder)
    all_met = all([run_part(name) for name in options.parts or PARTS])
sys.exit(0 if all_met else 1)
