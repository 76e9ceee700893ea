"""Node.js with no flag: its stacks, against V8's own."""

import collections
import json
import re
from pathlib import Path

import pytest
from harness import (
    Attached,
    Profile,
    assert_most,
    installed,
    reaches_root,
    record,
    start,
    total,
    tracer,
)
from node import SCRIPT, each_node, node, stripped
from scripts import (
    assert_recycled_functions_keep_their_names,
    assert_stacks_are,
    record_midway,
)

CHURN_FLAGS = ["--max-old-space-size=16", "--max-semi-space-size=1", "--compact-on-every-full-gc"]


def functions(sample):
    return [frame for frame in sample.frames if frame.file and not frame.binary]


def assert_stacks_are_v8s(*command):
    assert_shapes(record([*command, SCRIPT, "shapes", 1_100_000]))


def assert_shapes(profile, tier="optimized"):
    assert len(profile.truth) == 3

    # A call's name is that of the property that Node has stored its own function in.
    def entry(name, file, first_line, line):
        is_own = file == str(SCRIPT)
        name = name if is_own and name and "anonymous" not in name else ""
        return (name, file, first_line, line if is_own else 0)

    assert_stacks_are(
        profile,
        [[entry(*call) for call in stack if call[1]] for stack in profile.truth],
        lambda frames: [entry(*frame[:4]) for frame in frames[:-1] if frame.file],
        "burn",
    )
    assert tier in {s.labels.get("tier") for s in profile.having("shapes")}
    assert_most([s for s in profile.samples if not s.has("do_exit")], reaches_root)


@each_node("18", "system", "22", "24", "26")
def test_stacks_equal_those_of_errors(version):
    assert_stacks_are_v8s(node(version))


@each_node("18", "26")
def test_stacks_in_the_interpreter_alone(version):
    flags = ["--no-opt", "--no-sparkplug"]
    flags += ["--no-maglev"] * (version not in ("18", "20", "system"))
    assert_shapes(record([node(version), *flags, SCRIPT, "shapes", 100]), "interpreted")


def test_a_stripped_build():
    assert_stacks_are_v8s(stripped("26"))


@pytest.mark.matrix
def test_with_a_copy_of_the_interpreter_for_each_function():
    assert_stacks_are_v8s(node("22"), "--interpreted-frames-native-stack")


@each_node("18", "24", "26")
def test_shares_of_inlined_functions(version):
    profile = record([node(version), SCRIPT, "shares", 2.1], frequency=2500)
    measured = profile.having("measured")
    assert total(measured) >= 5000
    for name, seconds in profile.truth.items():
        share = total(profile.having("measured", "both", name)) / total(measured)
        assert share == pytest.approx(seconds / sum(profile.truth.values()), abs=0.02)
    assert_most(measured, lambda s: reaches_root(s) and s.has("shares"))
    assert_most(measured, lambda s: s.labels["tier"] == "optimized", 0.9)


@pytest.mark.alone
@each_node("system", "24")
def test_under_constant_collection_and_deoptimization(version):
    profile = record([node(version), *CHURN_FLAGS, SCRIPT, "churn", 2])
    own = [s for s in profile.samples if s.labels["tid"] == profile.pid and not s.has("do_exit")]

    def is_true(sample):
        made = [name.split("_") for name in sample.names if re.match(r"(inn|out)er_\d+$", name)]
        assert len({number for _, number in made}) <= 1, sample
        if not reaches_root(sample) or any(name.startswith("[un") for name in sample.names):
            return False
        assert [kind for kind, _ in made] in ([], ["outer"], ["outer", "inner"]), sample
        return True

    assert_most(own, is_true, at_least=1000)
    assert len([name for name in profile.names() if name.startswith("outer_")]) >= 10
    phases = collections.Counter()
    for sample in profile.samples:
        phases[sample.labels.get("phase"), sample in own] += sample.count
    assert min(phases[p, is_own] for p in ("gc", "compilation") for is_own in (0, 1)) > 0, phases
    assert_most(profile.having("v8::internal::Heap::CollectGarbage"), is_collecting, 0.9)


def is_collecting(sample):
    return (sample.labels.get("phase"), sample.labels["tier"]) == ("gc", "runtime")


@each_node("22")
def test_functions_that_are_collected_keep_their_own_names(version):
    assert_recycled_functions_keep_their_names([node(version), "--expose-gc", SCRIPT], "made_{:02}")


def test_scripts_alone():
    profile = record_midway([node("system"), SCRIPT, "deep", 40], "--frames", "script")
    levels = [f"level_{number}" for number in range(39, -1, -1)]
    assert_most(profile.having("burn"), lambda s: s.has(*levels) and s.frames == functions(s), 1)
    assert profile.share("burn") > 0.9


def own_times(path):
    """By name and first line, from a file of --cpu-prof."""
    saved = json.loads(Path(path).read_text())
    nodes = {entry["id"]: entry for entry in saved["nodes"]}
    callers = {child: entry for entry in saved["nodes"] for child in entry.get("children", [])}
    counts = collections.Counter()
    for entry in map(nodes.get, saved["samples"]):
        while not entry["callFrame"]["url"] and entry["id"] in callers:
            entry = callers[entry["id"]]
        call = entry["callFrame"]
        if call["url"].endswith("tsc.js"):
            counts[call["functionName"], call["lineNumber"] + 1] += 1
    return counts


@pytest.mark.alone
@each_node("22")
def test_typescripts_compiler_against_v8s_profiler(version):
    home = installed("typescript/node_modules/typescript")
    command = [node(version), "--cpu-prof", "--cpu-prof-name=own.json", "--cpu-prof-interval=250"]
    command += [home / "lib/tsc.js", "--noEmit", "--lib", "es2022,dom"]
    command += [home / "lib/typescript.d.ts"]
    run = tracer("-F", 4000, "-o", "out.pb.gz", "--", *command)
    assert run.returncode == 0, run.stderr
    profile, ours, theirs = Profile("out.pb.gz"), collections.Counter(), own_times("own.json")
    for sample in profile.samples:
        last = functions(sample)[-1:]
        if last and last[0].file.endswith("tsc.js") and sample.labels.get("phase") != "gc":
            ours[re.sub(r"\(anonymous\).*", "", last[0].name), last[0].first_line] += sample.count
    assert min(ours.total(), theirs.total()) > 500
    for function, _ in ours.most_common(20) + theirs.most_common(20):
        expected = theirs[function] / theirs.total()
        assert ours[function] / ours.total() == pytest.approx(expected, abs=0.03), function
    assert len(dict(ours.most_common(40)).keys() & dict(theirs.most_common(20))) >= 12
    in_script = [sample for sample in profile.samples if functions(sample)]
    assert_most(in_script, lambda s: reaches_root(s) and not s.has("[unknown function]"))


def test_doctor_asks_for_no_flag():
    workload = start(node("26"), SCRIPT, "shapes")
    findings = tracer("doctor", "-p", workload.pid).stdout
    assert re.search(r"ok +runtime +Node.js 26: script stacks\n", findings)
    assert "perf" not in Attached("-p", workload.pid, "-d", 0.1).finish()
