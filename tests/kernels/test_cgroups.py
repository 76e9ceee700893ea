"""Cgroups of both versions, in QEMU."""

import pytest
from guest import STEADY_CLOCK, messages_of, profile_of
from harness import TRACER, assert_most, build

KERNELS = ["6.1"]
MATRIX_KERNELS = ["6.12"]
# On a clock that runs while the host is busy, attaching can seem too slow to find a late process.
MACHINE = STEADY_CLOCK

RECORDING = """
record() { name=$1; shift; step $name tracer -F 199 -o $name.pb.gz "$@"; }
# Records until the command has ended.
record_during() {
    tracer -F 199 -o $1.pb.gz $2 2>$1.err &
    until grep -q 'attached\\|error' $1.err; do sleep 0.2; done
    sh -c "$3"
    kill -INT $!; wait $!; echo $? >$1.status
}
"""

CGROUPS = """
mount -t tmpfs tmpfs /sys/fs/cgroup
mkdir /sys/fs/cgroup/unified /sys/fs/cgroup/systemd
mount -t cgroup2 none /sys/fs/cgroup/unified
mount -t cgroup -o none,name=systemd none /sys/fs/cgroup/systemd
/image/service outsider & outsider=$!
for tree in unified systemd; do
    unit=/sys/fs/cgroup/$tree/$tree.service
    mkdir -p $unit/inner
    sh -c "echo \\$\\$ >$unit/inner/cgroup.procs; exec /image/service early" & early=$!
    record_during $tree "--cgroup $tree.service" \\
        "echo \\$\\$ >$unit/cgroup.procs; exec /image/service late 0.5"
    kill $early
done
inside() { echo "echo \\$\\$ >/sys/fs/cgroup/unified/$1/cgroup.procs; exec /image/service $2"; }
mkdir -p /sys/fs/cgroup/unified/system.slice/second.service
sh -c "$(inside unified.service/inner early)" & early=$!
record_during two "--cgroup unified.service --cgroup second.service" \\
    "$(inside system.slice/second.service 'late 0.3')"
record_during machine --all "$(inside system.slice/second.service 'late 0.3')"
kill $outsider $early
step mixed tracer --cgroup unified.service --cgroup systemd.service
step root tracer --cgroup /sys/fs/cgroup/unified
"""


def prepare_guest(kernel, scratch):
    files = {"/bin/tracer": TRACER, "/image/service": build("service.c", "-static")}
    return RECORDING + CGROUPS, files


def assert_serves(profile, processes, container):
    samples = profile.having("serve")
    assert {s.labels["thread"] for s in samples} == processes
    assert_most(samples, lambda s: s.has("_start", "main", "serve"), 1)
    assert {s.labels.get("container") for s in samples} == {container}


@pytest.mark.parametrize("tree", ["unified", "systemd"])
def test_a_cgroup_with_those_below_it_and_those_that_join(results, tree):
    assert_serves(profile_of(results, tree), {"early", "late"}, None)


def units_of(profile):
    return {(s.labels["thread"], s.labels.get("unit")) for s in profile.having("serve")}


IN_UNITS = {("early", "unified.service"), ("late", "second.service")}


def test_two_cgroups(results):
    assert units_of(profile_of(results, "two")) == IN_UNITS
    assert "another hierarchy" in messages_of(results, "mixed", 1)


def test_the_whole_machine(results):
    profile = profile_of(results, "machine")
    assert units_of(profile) == {*IN_UNITS, ("outsider", None)}
    assert "the whole machine" in profile.messages and " 0 lost" in profile.messages
    assert not profile.missed_seconds, profile.messages


def test_the_root_cgroup_is_refused(results):
    assert "is the root cgroup" in messages_of(results, "root", 1)
