"""The shipped unit, under systemd as process 1."""

from pathlib import Path

from guest import STEADY_CLOCK
from harness import ROOT, TRACER, Profile, build, require

KERNELS = ["6.12"]
MACHINE = STEADY_CLOCK
SYSTEMD = "/lib/systemd/systemd"

SCRIPT = """
record() {
    mkfifo /tmp/$1.go
    jit <>/tmp/$1.go >/dev/null &
    echo "ARGUMENTS=-p $! -F 499 --max-walk-time 50ms -o out.pb.gz" >/etc/tracer/$1.conf
    systemctl start tracer@$1
    until grep -qs attached $1.err; do sleep 0.2; done
    echo >/tmp/$1.go
    until grep -qs wrote $1.err; do sleep 0.2; done
    systemctl stop tracer@$1
    systemctl show tracer@$1 >$1.state
    cp /var/lib/tracer/$1/out.pb.gz $1.pb.gz
}
mkdir -p /etc/tracer
record shipped
record restricted
"""

UNITS = {
    "sysinit.target": "",
    "basic.target": "",
    "tracer@.service.d/log.conf": "[Service]\nStandardOutput=null\nStandardError=file:/out/%i.err",
    "tracer@restricted.service.d/more.conf": "[Service]\nRestrictSUIDSGID=yes",
}


def prepare_guest(kernel, scratch):
    unit = (ROOT / "user/packaging/tracer@.service").read_text().replace("@PREFIX@", "/usr")
    for name, text in {**UNITS, "tracer@.service": unit}.items():
        (scratch / name).parent.mkdir(exist_ok=True)
        (scratch / name).write_text(f"[Unit]\n{text}\n")
    return SCRIPT, {
        "/usr/bin/tracer": TRACER,
        "/bin/jit": build("jit.c"),
        "/bin/systemctl": require("systemctl"),
        "/etc/systemd/system": scratch,
        SYSTEMD: SYSTEMD,
        # Debian 13's systemd starts units through this, and looks for it under /usr only.
        **{path: path for path in Path("/usr/lib/systemd").glob("systemd-executor")},
    }


def test_the_unit_finds_files_in_the_targets_root(results):
    messages = (results / "shipped.err").read_text()
    profile = Profile(results / "shipped.pb.gz")
    assert sum(name.startswith("made ") for name in profile.names()) > 20, messages
    assert "forbids" not in messages
    state = (results / "shipped.state").read_text().splitlines()
    assert {"NoNewPrivileges=yes", "ProtectSystem=full", "ExecMainStatus=0"} <= set(state)


def test_a_sandbox_that_forbids_the_look_up_is_reported(results):
    assert "remove RestrictSUIDSGID" in (results / "restricted.err").read_text()
    comments = Profile(results / "restricted.pb.gz").raw["comments"]
    assert any("a sandbox forbids" in text for text in comments)
