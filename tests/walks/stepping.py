"""Steps a workload with stepper.c, and holds each step's stack against the workload's own.

A workload prints "ready" and the stacks that it has noted, each a list of names and lines from the
root on. It then reads a byte, does once more what it has noted, and reads again."""

import json
import os
import re
from pathlib import Path

from harness import BUILD, TIMEOUT, WORKLOADS, made_once, release, require_root, sh, spawn, start

STEPS = WORKLOADS / "steps"
MOST_MARKED = 0.05


def compiled(name, home, *libraries, flags=()):
    """Returns the class path."""

    def compile_into(folder):
        source = STEPS / f"{name}.java"
        javac = [home / "bin/javac", *flags, "-proc:none"]
        sh(*javac, "-cp", ":".join(libraries), "-d", folder, source)

    folder = BUILD / "workloads/steps" / "-".join([name, *(Path(jar).stem for jar in libraries)])
    return ":".join([str(made_once(folder, compile_into)), *libraries])


def step_through(*command):
    """Returns the noted stacks, and the runs of steps that had the same result."""
    require_root()
    workload = start(*command)
    noted = [tuple(map(tuple, stack)) for stack in json.loads(workload.stdout.readline())]
    return noted, steps_of(workload)


def steps_of(workload):
    """From where it reads a line, until it reads again."""
    stepper = spawn(BUILD / "tests/walks/stepper", workload.pid)
    assert stepper.stdout.readline() == "attached\n"
    release(workload)
    runs = [json.loads(line) for line in stepper.stdout]
    assert stepper.wait(TIMEOUT) == 0
    return runs


def describe(run):
    frames = " ".join(f"{frame[0]}:{frame[3]}" if frame else "[marker]" for frame in run["frames"])
    code = (run["code"] % 2**64).to_bytes(8, "little").hex()
    place = f"{os.path.basename(run['file'])}+{run['offset']:#x} ({code})"
    return f"{run['steps']} steps from {place}, {run['native']} native stack: {frames}"


def assert_few(runs, marked):
    """A walker that always gave up would never be wrong."""
    steps, failed = (sum(run["steps"] for run in some) for some in (runs, marked))
    print(f"{steps} steps, {failed} with a marker")
    assert failed <= MOST_MARKED * steps, "\n".join(map(describe, marked))


def assert_native_stacks(runs):
    """A stack may lack the calls that a jump is about to leave, if that jump then comes."""
    wrong = [
        run
        for run, after in zip(runs, runs[1:] + runs[-1:])
        if run["native"] == "wrong" or run["native"] == "landing" and after["depth"] > run["walked"]
    ]
    assert not wrong, "\n".join(map(describe, wrong))
    assert_few(runs, [run for run in runs if run["native"] == "cut"])


def without_last_line(stack):
    return (*stack[:-1], stack[-1][0]) if stack else ()


def course_of(noted):
    """Each stack that the program has in turn, with those that lie between two noted ones."""
    course, now = [], ()
    for stack in [*noted, ()]:
        shared = 0
        while shared < min(len(now), len(stack)) and (
            without_last_line(now[: shared + 1]) == without_last_line(stack[: shared + 1])
        ):
            shared += 1
        course += [now[:depth] for depth in range(len(now) - 1, max(shared, 1) - 1, -1)]
        course += [stack[:depth] for depth in range(shared + 1, len(stack) + 1)]
        now = stack
    return [without_last_line(stack) for stack in course]


class Script:
    """A workload's source, in which only blank lines lie between functions."""

    def __init__(self, name, identify=lambda frame: frame[0], implied="$^"):
        """`identify` gives a frame the name that the workload does. `implied` matches the functions
        that the runtime calls although the source does not name them."""
        self.path, self.identify, self.implied = STEPS / name, identify, implied
        self.lines = ["", *self.path.read_text().splitlines()]

    def is_own(self, frame):
        return frame[1].endswith(self.path.name)

    def are_in_one_function(self, *lines):
        return all(self.lines[min(lines):max(lines) + 1]) and max(lines) < len(self.lines)

    def has_true_calls(self, frames):
        """Whether each line that calls out of the workload names what it calls."""
        return all(
            re.search(self.implied, callee[0])
            or re.findall(r"\w+", callee[0])[-1] in self.lines[caller[3]]
            for caller, callee in zip(frames, frames[1:])
            if self.is_own(caller) and caller[3] and not self.is_own(callee)
        )

    def own_stack(self, run):
        return [(self.identify(f), f[3]) for f in run["frames"] if f and self.is_own(f)]

    def assert_any_order(self, noted, runs):
        """For a program whose notes do not tell each return. Their lines are not compared."""
        names = {tuple(name for name, _ in stack) for stack in noted}
        parts = {stack[:depth] for stack in names for depth in range(1, len(stack) + 1)}
        whole = [run for run in runs if None not in run["frames"]]
        seen = [tuple(name for name, _ in self.own_stack(run)) for run in whole]
        wrong = [run for run, stack in zip(whole, seen) if stack not in parts]
        assert not wrong, "\n".join(map(describe, wrong))
        assert names <= set(seen)
        assert_few(runs, [run for run in runs if None in run["frames"]])

    def assert_stacks(self, noted, runs):
        """The stacks come in the order of the noted ones. At a call or a return, the walker may
        waver between the two stacks. Below a marker is the inner part of one of them."""
        course, reached, seen, wrong = course_of(noted), 0, set(), []
        a_line_of = {name: line for stack in noted for name, line in stack}
        for run in runs:
            stack = self.own_stack(run)
            key, earliest = without_last_line(stack), max(reached - 1, 0)
            if None in run["frames"]:
                wrong += [run] * all(key != whole[len(whole) - len(key):] for whole in course)
            elif (
                key in course[earliest:]
                and self.has_true_calls(run["frames"])
                and (not stack[-1][1] or self.are_in_one_function(stack[-1][1], a_line_of[key[-1]]))
            ):
                reached = max(reached, course.index(key, earliest))
                seen.add(key)
            else:
                wrong.append(run)
        assert not wrong, "\n".join(map(describe, wrong))
        assert seen == set(course)
        assert_few(runs, [run for run in runs if None in run["frames"]])
