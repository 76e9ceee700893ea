"""The walkers that test_kernels.py does not run, under the same kernels, in one recording."""

import copy
import functools
import json
import zipfile
from pathlib import Path

import go
import pytest
from backtraces import assert_stacks_are_phps, assert_stacks_are_rubys
from guest import STEADY_CLOCK, profile_of
from harness import (
    BUILD,
    TRACER,
    WORKLOADS,
    assert_most,
    build,
    made_once,
    reaches_root,
    require,
    sh,
    total,
    unavailable,
)
from java import jdk
from scripts import script_frames

KERNELS = ["6.1"]
MATRIX_KERNELS = ["6.12"]
MACHINE = STEADY_CLOCK
BAZEL = Path("/usr/share/bazel/A-server.jar")
RUBY_FILES = "json.rb json/**/*.* ostruct.rb enc/encdb.so enc/trans/transdb.so".split()
JAVA_FILES = [
    *"bin/java lib/jvm.cfg lib/modules lib/server/classes.jsa lib/server/libjvm.so".split(),
    *(f"lib/lib{name}.so" for name in ("java", "jimage", "net", "nio", "zip")),
]

SCRIPT = """
start() {
    name=$1; shift
    mkfifo /tmp/$name
    "$@" <>/tmp/$name >$name.out 2>&1 &
    echo $! >$name.pid
    until [ -s $name.out ]; do sleep 0.1; done
}
start ruby ruby --disable-gems /script.rb shapes
start php php -n /script.php shapes
start java %s -XX:-UsePerfData -XX:+UseSerialGC -XX:TieredStopAtLevel=1 -cp /classes Evaluates 700
start pony pony_model
start go go_shapes labels
step all tracer -F 499 --max-walk-time 50ms -o all.pb.gz -p $(echo $(cat *.pid) | tr ' ' ,) &
until grep -qs 'attached\\|error' all.err; do sleep 0.1; done
for name in ruby php java pony go; do
    printf '\\n\\n' 1<>/tmp/$name
    wait $(cat $name.pid)
done
wait
"""


def starlark_classes(folder):
    if not BAZEL.exists():
        unavailable("Debian's Bazel is not installed; see tests/setup-runtimes.sh")
    with zipfile.ZipFile(BAZEL) as jar:
        needed = "net/starlark/", "com/google/common/base/", "com/google/common/collect/"
        jar.extractall(folder, [name for name in jar.namelist() if name.startswith(needed)])
    sh(jdk("17") / "bin/javac", "-cp", folder, "-d", folder, WORKLOADS / "Evaluates.java")


def prepare_guest(kernel, scratch):
    ruby = require("ruby")
    folders = sh(ruby, "-e", "puts RbConfig::CONFIG.values_at('rubylibdir', 'archdir')").split()
    in_place = [jdk("17") / name for name in JAVA_FILES]
    in_place += [path for f in folders for name in RUBY_FILES for path in Path(f).glob(name)]
    in_place += ["/usr/share/zoneinfo/UTC"]  # for PHP
    return SCRIPT % (jdk("17") / "bin/java"), {
        "/bin/tracer": TRACER,
        "/bin/ruby": ruby,
        "/bin/php": require("php"),
        "/bin/pony_model": build("pony_model.c"),
        "/bin/go_shapes": go.build("system"),
        "/script.rb": WORKLOADS / "script.rb",
        "/script.php": WORKLOADS / "script.php",
        "/classes": made_once(BUILD / "workloads/java/Evaluates", starlark_classes),
        **{path: path for path in in_place},
    }


@pytest.fixture(scope="module")
def profile_for(results):
    """Gives one workload's part of the recording."""

    def part(whole, name):
        pid, profile = int((results / f"{name}.pid").read_text()), copy.copy(whole)
        profile.samples = [sample for sample in whole.samples if sample.labels["pid"] == pid]
        profile.count = total(profile.samples)
        profile.truth = json.loads((results / f"{name}.out").read_text().removeprefix("ready\n"))
        return profile

    return functools.partial(part, profile_of(results, "all"))


def test_ruby(profile_for):
    assert_stacks_are_rubys(profile_for("ruby"), "system")


def test_php(profile_for):
    assert_stacks_are_phps(profile_for("php"))


def test_hotspot(profile_for):
    profile = profile_for("java")
    expected = [*profile.truth, "Evaluates.burn"]
    assert len(expected) == 22
    assert_most(
        profile.having("Evaluates.burn"),
        lambda s: [frame.name for frame in script_frames(s)] == expected and reaches_root(s),
        0.98,
    )


def test_starlark(profile_for):
    def calls(sample):
        return [frame[:4] for frame in sample.frames if frame.file == "script.star"][:-1]

    expected = [("script.star", "script.star", 1, 6), ("outer", "script.star", 4, 5)]
    counting = profile_for("java").having("count")
    assert_most(counting, lambda s: calls(s) == expected, 1)
    assert_most(counting, lambda s: s.has("Evaluates.main", "Evaluates.evaluate", "outer"), 0.98)


def test_the_model_of_pony(profile_for):
    profile = profile_for("pony")
    spinning = profile.having("spin")
    assert_most(spinning, lambda s: s.has("[unwind failed]", "Worker", "[app]", "spin"))
    assert {s.labels["context"] for s in profile.having("Worker", "spin")} == {"Worker"}


def test_go(profile_for):
    profile = profile_for("go")
    first = [s for s in profile.having("main.frameless") if s.labels["name"] == "first"]
    assert_most(first, lambda s: s.names[0] == "runtime.goexit", 1)
    assert {s.labels["task"] for s in first} == {profile.truth["first"]}
