"""Real container engines, in QEMU. The image is a folder with one program in it."""

import pytest
from guest import STEADY_CLOCK, messages_of, profile_of
from harness import CACHE, TRACER, Profile, build, unavailable
from memory_truth import GROWTH
from test_cgroups import RECORDING, assert_serves

KERNELS = []
MATRIX_KERNELS = ["6.1", "6.12"]
# On a clock that runs while the host is busy, attaching can seem too slow to probe a late process.
MACHINE = STEADY_CLOCK
ENGINES = CACHE / "engines"
PROGRAMS = "docker dockerd containerd containerd-shim-runc-v2 ctr runc podman conmon crun".split()

PREPARE = """
set -x
insmod /overlay.ko
mkdir -p /run /var/lib /var/tmp /dev/shm /dev/pts /etc/containers /home/user
for folder in /run /var/lib /dev/shm; do mount -t tmpfs tmpfs $folder; done
mount -t devpts devpts /dev/pts
mount --make-rshared /
ln -s /run /var/run
chmod 1777 /tmp /var/tmp /out
chown 1000:1000 /home/user
printf 'root:x:0:0::/:/bin/sh\\nuser:x:1000:1000::/home/user:/bin/sh\\n' >/etc/passwd
printf 'root:x:0:\\nuser:x:1000:\\n' >/etc/group
touch /etc/hosts /etc/resolv.conf
echo '{"default": [{"type": "insecureAcceptAnything"}]}' >/etc/containers/policy.json
mount -t cgroup2 none /sys/fs/cgroup
tar -C /image -cf /image.tar .
"""

DOCKER = """
dockerd --iptables=false --bridge=none --ip-forward=false --data-root /var/lib/moved >dockerd 2>&1 &
for attempt in $(seq 60); do docker version >/dev/null 2>&1 && break; sleep 1; done
docker import /image.tar image
id=$(docker run -d --network none --name web image /service web)
record_during docker "-c web" "docker exec web /service late 0.5"
record_during events "-c web -e wall,heap,rss,vmem --heap-sample 0 --max-overhead 100%" \\
    "docker exec web /service late 1.5"
record prefix -d 2s -c ${id:0:10}
docker run -d --network none --name db image /service db
record pid -d 2s -p $(docker inspect -f '{{.State.Pid}}' db)
step unknown tracer -c wbe
record_during both "-c web -c db" "sleep 2; docker kill web
    docker run --network none image /service stranger 0.3; docker exec db /service late 0.5"
record_during machine --all "docker run --network none --name new image /service new 0.5"
docker kill db
mkdir -p /run/containerd
containerd --root /var/lib/own --address /run/own.sock >containerd 2>&1 &
for attempt in $(seq 60); do [ -S /run/own.sock ] && break; sleep 1; done
ctr -a /run/own.sock run -d --rootfs /image task-7 /service task
record containerd -d 2s -c task-7
ctr -a /run/own.sock task kill -s KILL task-7
"""

PODMAN = """
podman="podman --cgroup-manager cgroupfs --events-backend none"
$podman import /image.tar image
$podman run -d --network none --name first image /service pod
$podman rename first pod
record_during podman "-c pod" "$podman exec pod /service late 0.5"
$podman kill pod
podman="XDG_RUNTIME_DIR=/home/user $podman --storage-driver vfs"
su user -c "$podman import /image.tar image"
su user -c "$podman run -d --network none --name mine image /service mine"
record_during rootless "-c mine" "su user -c '$podman exec mine /service late 0.5'"
"""


def engine_files(kernel):
    if not (ENGINES / ".complete").exists():
        unavailable("Docker and Podman are not unpacked; tests/setup.sh fetches Debian's")
    return {
        "/bin/tracer": TRACER,
        "/overlay.ko": f"{kernel}.overlay.ko",
        "/image/service": build("service.c", "-static"),
        **{f"/usr/bin/{name}": next(ENGINES.glob(f"usr/*bin/{name}")) for name in PROGRAMS},
    }


def prepare_guest(kernel, scratch):
    return RECORDING + PREPARE + DOCKER + PODMAN, engine_files(kernel)


@pytest.mark.parametrize("step, name", [("docker", "web"), ("podman", "pod"), ("rootless", "mine")])
def test_by_name_with_a_process_that_enters_later(results, step, name):
    assert_serves(profile_of(results, step), {name, "late"}, name)


@pytest.mark.parametrize(
    "step, process, name",
    [("prefix", "web", "web"), ("pid", "db", "db"), ("containerd", "task", "task-7")],
)
def test_by_id_or_pid(results, step, process, name):
    assert_serves(profile_of(results, step), {process}, name)


def containers_of(profile):
    return {(s.labels["thread"], s.labels.get("container")) for s in profile.having("serve")}


def test_two_containers_of_which_one_ends_and_a_stranger_follows(results):
    expected = {("web", "web"), ("db", "db"), ("late", "db")}
    assert containers_of(profile_of(results, "both")) == expected


def test_the_whole_machine_with_a_container_that_starts_later(results):
    assert containers_of(profile_of(results, "machine")) == {("db", "db"), ("new", "new")}


def test_the_other_events_cover_a_process_that_enters_later(results):
    messages_of(results, "events")
    kinds = {"wall": "wall", "heap": "alloc_space", "rss": GROWTH}
    for event, sample_type in kinds.items():
        profile = Profile(results / f"events.{event}.pb.gz")
        for name in ("web", "late"):
            assert profile.sum(sample_type, "main", "serve", container="web", thread=name), event
    # The later one has ended and holds nothing, but was there at the peak.
    assert len({s.labels["pid"] for s in Profile(results / "events.vmem.pb.gz").samples}) == 2


def test_an_unknown_name_lists_the_candidates(results):
    messages = messages_of(results, "unknown", 1)
    assert "'wbe'" in messages and "web (" in messages and "db (" in messages
