"""On arm64, each runtime's stacks are those of its own tracebacks. Debian 12's are here, and Debian
13's in test_arm64_newer_runtimes.py."""

import json

import arm64
import go
import java
import pytest
from backtraces import assert_stacks_are_phps, assert_stacks_are_rubys
from guest import STEADY_CLOCK, profile_of
from harness import WORKLOADS, assert_most, reaches_root, total
from node import SCRIPT as NODE_SCRIPT
from test_go import assert_roots, assert_traceback
from test_hotspot import assert_shapes as assert_stacks_are_javas
from test_node import assert_shapes as assert_stacks_are_v8s

KERNELS = []
MATRIX_KERNELS = ["6.1", "6.12"]
MACHINE = STEADY_CLOCK
RUNNER = arm64

# Attaches once the workload is ready, and then lets it work.
ATTACHING = """
attach() {
    name=$1; flags=$2; shift 2
    mkfifo /tmp/$name
    "$@" <>/tmp/$name >$name.json 2>$name.log &
    workload=$!
    until [ -s $name.json ] || [ ! -e /proc/$workload/exe ]; do sleep 0.1; done
    step $name tracer -F 999 --max-walk-time 50ms $flags -o $name.pb.gz -p $workload &
    until grep -qs 'attached\\|error' $name.err; do sleep 0.1; done
    printf '\\n\\n' 1<>/tmp/$name
    wait
}
"""
JAVA = "-XX:-UsePerfData -XX:+UseSerialGC -Xshare:off -Dlibrary=/through_c.so -cp /classes"
SCRIPTS = [WORKLOADS / f"script.{ending}" for ending in ("rb", "php", "js")]


def java_steps(version):
    command = f"/usr/lib/jvm/java-{version}-openjdk-arm64/bin/java {JAVA}"
    return f"""
attach java{version} "--frames script" {command} -Xbatch Shapes shapes
attach shares{version} "" {command} Shapes shares 2
"""


def common_steps(php):
    return f"""
attach ruby "" $(ls /usr/bin/ruby3.*) --disable-gems {SCRIPTS[0]} shapes
attach php "" {php} -n {SCRIPTS[1]} shapes
attach node "" node {NODE_SCRIPT} shapes 300000
attach churn "" node --max-old-space-size=16 --max-semi-space-size=1 {NODE_SCRIPT} churn 2
"""


def common_files(root):
    headers = [f"-I{java.jdk('17')}/include", f"-I{java.jdk('17')}/include/linux"]
    return {
        "/": arm64.root(root),
        "/usr/bin/tracer": arm64.tracer(),
        "/classes": java.compiled("Shapes")[1],
        "/through_c.so": arm64.build("through_c.c", "-shared", "-fPIC", *headers),
        **{path: path for path in SCRIPTS},
    }


def prepare_guest(kernel, scratch):
    script = ATTACHING + common_steps("php8.2") + java_steps(17)
    files = common_files("runtimes")
    for version in ("system", "1.26"):
        files[f"/go-{version}"] = arm64.go_build(version, go.SHAPES)
        script += f'attach go-{version} "" /go-{version} switches\n'
    return script, files


def recorded(results, name):
    profile = profile_of(results, name)
    output = (results / f"{name}.json").read_text().removeprefix("ready\n")
    profile.truth = json.loads(output) if output else None
    return profile


def live(profile):
    return [sample for sample in profile.samples if not sample.has("do_exit")]


def test_ruby(results):
    assert_stacks_are_rubys(recorded(results, "ruby"), "system")


def test_php(results):
    assert_stacks_are_phps(recorded(results, "php"))


def test_node(results):
    assert_stacks_are_v8s(recorded(results, "node"))
    churning = live(recorded(results, "churn"))
    assert_most(churning, lambda s: reaches_root(s) and not s.has("[unknown function]"))
    assert total(s for s in churning if any(name.startswith("inner_") for name in s.names)) > 20


def assert_java(results, version):
    assert_stacks_are_javas(recorded(results, f"java{version}"))
    assert_most(live(recorded(results, f"shares{version}")), reaches_root, 0.98)


def test_java(results):
    assert_java(results, 17)


@pytest.mark.parametrize("version", ["system", "1.26"])
def test_go(results, version):
    profile = recorded(results, f"go-{version}")
    assert_traceback(profile)
    assert_roots(profile)
    growing = profile.having("runtime.newstack", "runtime.copystack")
    assert_most(growing, lambda s: s.has("runtime.goexit"), at_least=5)
