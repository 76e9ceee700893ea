"""A real kubelet over containerd, in QEMU. It has no API server, so its pods are static."""

import json
import re

import pytest
from guest import STEADY_CLOCK, messages_of, profile_of
from harness import BUILD, CACHE, ROOT, assert_most, make, unavailable
from test_cgroups import RECORDING
from test_engines import PREPARE, engine_files

KERNELS = []
MATRIX_KERNELS = ["6.1"]
MACHINE = STEADY_CLOCK
KUBELET = CACHE / "kubernetes/bin/kubelet"
PACKAGING = ROOT / "user/packaging"
TOKEN = "a-token-for-this-guest"
POD_ADDRESS = "10.0.0.2"

KUBELET_CONFIG = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    "staticPodPath": "/pods",
    "containerRuntimeEndpoint": "unix:///run/containerd/containerd.sock",
    "enableServer": False,
    "authentication": {"webhook": {"enabled": False}},
    "authorization": {"mode": "AlwaysAllow"},
    "localStorageCapacityIsolation": False,
    "makeIPTablesUtilChains": False,
}

CONTAINERD_CONFIG = """
version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "localhost/pause:latest"
cni = {bin_dir = "/cni", conf_dir = "/cni"}
"""

# The guest has no network devices, so a pod gets its address on its own loopback.
NETWORK_PLUGIN = f"""#!/bin/sh
if [ $CNI_COMMAND = ADD ]; then
    nsenter -n$CNI_NETNS ip link set lo up
    nsenter -n$CNI_NETNS ip address add {POD_ADDRESS}/32 dev lo 2>/dev/null
fi
echo '{{"cniVersion": "0.4.0", "interfaces": [{{"name": "'$CNI_IFNAME'"}}],
    "ips": [{{"version": "4", "address": "{POD_ADDRESS}/32", "interface": 0}}]}}'
"""

NODE = f"""
wait_for() {{ for attempt in $(seq 200); do "$@" && return; sleep 1; done; exit 1; }}
runs() {{ grep -qsx $1 /proc/[0-9]*/comm; }}
hostname node
ip link set lo up
echo 0123456789abcdef0123456789abcdef >/etc/machine-id
echo {TOKEN} >/secret/token
containerd --config /containerd.toml >containerd 2>&1 &
podman="podman --cgroup-manager cgroupfs --events-backend none"
$podman import /image.tar localhost/service
$podman import --change 'ENTRYPOINT ["/sleep", "9999"]' /image.tar localhost/pause
$podman build --network none -f /Containerfile -t tracer /build
for image in service pause tracer; do
    $podman save localhost/$image | ctr -n k8s.io images import -
done
(cd $($podman image mount tracer) && find . ! -type d) >contents
kubelet --config /kubelet.json >kubelet 2>&1 &
for name in front helper stock; do wait_for runs $name; done
logs=/var/log/pods/tracer_*/tracer
wait_for sh -c "grep -h error $logs/0.log >refusal"
sysctl kernel.perf_event_paranoid=2
wait_for sh -c "grep -q attached $logs/*.log"

record pod -d 3s --pod shop/web-node
step several tracer --pod web-node
step unknown tracer --pod wbe
record container -d 2s -c helper

server=$(dirname $(grep -sx tracer-http /proc/[0-9]*/comm | cut -d: -f1))
grep -h CapEff $server/status /proc/$(cut -d' ' -f4 $server/stat)/status >capabilities
get() {{ nsenter -n$server/ns/net wget -q "$@"; }}
scrape() {{ get --header 'Authorization: Bearer {TOKEN}' -O $1 "http://{POD_ADDRESS}:6060/$2"; }}
mv /later.json /pods
wait_for runs late
step scraped scrape scraped.pb.gz 'debug/pprof/profile?seconds=10'
step metrics scrape metrics metrics
step stranger get -O - http://{POD_ADDRESS}:6060/metrics
id=$(grep -o '[0-9a-f]\\{{64\\}}' $server/cgroup)
step inside ctr -n k8s.io tasks exec --exec-id dump $id /tracer dump --json --pod depot/web-node
cat $(grep -l attached $logs/*.log) >log
"""


def pod(namespace, name, spec):
    metadata = {"namespace": namespace, "name": name}
    return json.dumps({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})


def services(*names):
    common = {"image": "localhost/service", "imagePullPolicy": "Never"}
    containers = [{"name": name, "command": ["/service", name], **common} for name in names]
    return {"securityContext": {"runAsUser": 1000}, "containers": containers}


def daemon_spec():
    """As it is shipped, but for the token's volume: a static pod cannot refer to a secret."""
    import yaml  # only the full matrix installs it

    spec = yaml.safe_load((PACKAGING / "daemonset.yaml").read_text())["spec"]["template"]["spec"]
    (volume,) = spec["volumes"]
    del volume["secret"]
    volume["hostPath"] = {"path": "/secret"}
    return spec


def prepare_guest(kernel, scratch):
    if not KUBELET.exists():
        unavailable("there is no kubelet; `tests/setup.sh matrix` fetches one")
    make(ROOT, f"BUILD={BUILD}", BUILD / "tracer-static")
    network = {"cniVersion": "0.4.0", "name": "pods", "type": "loopback"}
    texts = {
        "/kubelet.json": json.dumps(KUBELET_CONFIG),
        "/containerd.toml": CONTAINERD_CONFIG,
        "/cni/pods.conf": json.dumps(network),
        "/cni/loopback": NETWORK_PLUGIN,
        "/secret/token": "",
        "/pods/shop.json": pod("shop", "web", services("front", "helper")),
        "/pods/depot.json": pod("depot", "web", services("stock")),
        "/pods/tracer.json": pod("tracer", "tracer", daemon_spec()),
        "/later.json": pod("shop", "later", services("late")),
    }
    files = {
        **engine_files(kernel),
        "/bin/kubelet": KUBELET,
        "/image/sleep": "/bin/busybox",
        "/build/tracer-static": BUILD / "tracer-static",
        "/Containerfile": PACKAGING / "Containerfile",
    }
    for number, (path, text) in enumerate(texts.items()):
        files[path] = scratch / str(number)
        files[path].write_text(text)
        files[path].chmod(0o755)
    return RECORDING + PREPARE + NODE, files


def places(profile):
    samples = profile.having("serve")
    assert_most(samples, lambda s: s.has("_start", "main", "serve"), 1)
    keys = ("namespace", "pod", "container", "thread")
    return {tuple(sample.labels.get(key) for key in keys) for sample in samples}


FRONT, HELPER = (("shop", "web-node", name, name) for name in ("front", "helper"))


def test_a_pod_by_name(results):
    assert places(profile_of(results, "pod")) == {FRONT, HELPER}


def test_a_container_by_its_name_in_the_pod(results):
    assert places(profile_of(results, "container")) == {HELPER}


@pytest.mark.parametrize("step, cause", [("several", "several pods"), ("unknown", "'wbe'")])
def test_a_name_that_does_not_fit_one_pod_lists_the_candidates(results, step, cause):
    messages = messages_of(results, step, 1)
    assert cause in messages and "shop/web-node" in messages and "depot/web-node" in messages


def test_the_image_holds_only_the_binary(results):
    assert (results / "contents").read_text().split() == ["./tracer"]


def test_the_daemon_serves_every_pod_also_a_later_one_and_the_node(results):
    profile = profile_of(results, "scraped")
    others = {("depot", "web-node", "stock", "stock"), ("shop", "later-node", "late", "late")}
    assert places(profile) == {FRONT, HELPER, *others}
    kubelet = [sample for sample in profile.samples if sample.labels.get("process") == "kubelet"]
    assert any(name.startswith("k8s.io/") for sample in kubelet for name in sample.names)
    assert not any({"pod", "container"} & sample.labels.keys() for sample in kubelet)
    assert not re.search("warning|error", (results / "log").read_text())


def test_debians_default_sysctl_stops_the_daemon_with_the_remedy(results):
    assert "kernel.perf_event_paranoid to 2" in (results / "refusal").read_text()


def test_its_metrics_have_the_labels_and_need_the_token(results):
    messages_of(results, "metrics")
    assert 'container="stock",pod="web-node",namespace="depot"' in (results / "metrics").read_text()
    assert "401" in messages_of(results, "stranger", 1)


def test_it_has_seven_capabilities_and_its_server_none(results):
    masks = re.findall(r"CapEff:\s+(\w+)", (results / "capabilities").read_text())
    assert [bin(int(mask, 16)).count("1") for mask in masks] == [0, 7]


def test_a_pod_can_be_named_from_inside_the_daemon(results):
    messages_of(results, "inside")
    processes = json.loads((results / "inside.out").read_text())["processes"]
    assert {(each["namespace"], each["pod"]) for each in processes} == {("depot", "web-node")}
    assert "stock" in {each["container"] for each in processes}
