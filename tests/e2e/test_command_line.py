"""Bad input, signals, users and files."""

import os
import re
import shutil
import signal
import stat
import subprocess
import time
from pathlib import Path

import pytest
from harness import (
    SYSTEM_PYTHON,
    TRACER,
    Attached,
    Profile,
    build,
    descriptor_details,
    number_in,
    read_folded,
    release,
    require,
    sh,
    spawn,
    start,
    tracer,
    unavailable,
    wait_until,
)
from users import AS_NOBODY, NOBODY, as_if_by_sudo


def assert_one_line(result, status, cause, remedy):
    assert result.returncode == status, result.stderr
    assert result.stdout == "" and result.stderr.count("\n") == 1, result.stderr
    before, _, after = result.stderr.partition("; ")
    assert cause in before and remedy in after, result.stderr
    assert not list(Path().glob("*tracer-*"))


@pytest.mark.parametrize(
    "arguments, cause, remedy",
    [
        ("", "no target", "-p PID"),
        ("-p", "needs a value", "--help"),
        ("-p abc", "'abc' is not a pid", "pgrep"),
        ("-p 0", "not a pid", "number"),
        ("-p 1,,2", "'' is not a pid", "number"),
        ("-p 99999999999999999999", "not a pid", "number"),
        ("-d -5 -- true", "not a duration", "30s"),
        ("-d 0 -- true", "not a duration", "above zero"),
        ("-d 3weeks -- true", "not a duration", "30s"),
        ("-F 0 -- true", "not a frequency", "1 to 10000"),
        ("-F 10001 -- true", "not a frequency", "1 to 10000"),
        ("-e joy -- true", "not an event", "cpu"),
        ("--frames all -- true", "'all'", "mixed, script or native"),
        ("--group-by colour -- true", "not a label", "thread"),
        ("--format gif -- true", "not a format", "folded"),
        ("-o out.txt -- true", "out.txt", ".pb.gz"),
        ("-o - -- true", "standard output", "--format"),
        ("--nonsense", "not an option", "--help"),
        ("1234", "not an option", "-p 1234"),
        ("python3 app.py", "not an option", "-- python3"),
        ("-p 4242 -- true", "two targets", "one of"),
        ("-n a --pod b", "two targets", "one of"),
        ("-n /usr/bin/python3", "is a path", "only the name"),
        ("-n " + "n" * 64, "longer than 63", "ps -e"),
        ("--name=", "takes a name", "not empty"),
        ("--pod a/b/c", "not a pod's name", "NAMESPACE/NAME"),
        ("--pod /b", "not a pod's name", "NAMESPACE/NAME"),
        ("doctor --all", "does not apply", "leave it out"),
        ("-e calls -- true", "nothing to count", "--func"),
        ("--func : -- true", "not a function", "BINARY:SYMBOL"),
        ("--max-overhead 200% -- true", "not a share", "5%"),
        ("-e cpu --func f -o - --format folded -- true", "one event only", "-o a file"),
        ("-e cpu,wall -o /dev/stdout --format folded -- true", "one event only", "-o a file"),
        ("doctor -d 1", "does not apply", "leave it out"),
        ("report", "no profile", "pprof or folded"),
        ("report a.folded -F 99", "does not apply", "leave it out"),
        ("report a.folded --normalize", "no base", "--base"),
        ("report a.folded -o out.txt", "out.txt", ".svg"),
        ("--base a.folded -- true", "already recorded", "tracer report"),
    ],
)
def test_wrong_usage(arguments, cause, remedy):
    assert_one_line(tracer(*arguments.split()), 2, cause, remedy)


def test_every_flag_in_the_help_is_in_the_manual():
    result = tracer("--help")
    flags = re.findall(r"^  (?:-\w,|   ) (--[\w-]+)", result.stdout, re.M)
    manual = "".join(page.read_text() for page in (Path(__file__).parents[2] / "docs").glob("*.md"))
    assert result.returncode == 0 and "--frames" in flags
    assert [flag for flag in flags if flag not in manual] == []


def test_no_such_process():
    beyond = int(Path("/proc/sys/kernel/pid_max").read_text()) + 1
    assert_one_line(tracer("-p", beyond), 1, "no process has pid", "pgrep")


def test_a_process_that_has_exited():
    zombie = spawn("true")
    os.waitid(os.P_PID, zombie.pid, os.WEXITED | os.WNOWAIT)
    assert_one_line(tracer("-p", zombie.pid), 1, "already exited", "start it again")


def test_a_thread_id():
    workload = start(build("frames.c"), "orphan")
    tid = max(os.listdir(f"/proc/{workload.pid}/task"), key=lambda tid: int(tid) != workload.pid)
    assert_one_line(tracer("-p", tid), 1, "is a thread of", f"-p {workload.pid}")


def test_a_32_bit_process():
    workload = start(build("frames.c", "-m32"), "spin")
    assert_one_line(tracer("-p", workload.pid), 1, "32-bit", "64-bit build")


def test_no_privilege(spinner, open_folder):
    result = subprocess.run(
        [*AS_NOBODY, open_folder / "tracer", "-p", str(spinner.pid)],
        capture_output=True,
        text=True,
        cwd=open_folder,
    )
    assert_one_line(result, 1, "no privilege", "sudo")


def test_no_btf(spinner):
    hide = [
        "unshare",
        "--mount",
        "sh",
        "-c",
        'mount -t tmpfs none /sys/kernel/btf && exec "$@"',
        "-",
    ]
    assert_one_line(tracer("-p", spinner.pid, prefix=hide), 1, "no BTF", "CONFIG_DEBUG_INFO_BTF")
    doctor = tracer("doctor", prefix=hide)
    assert doctor.returncode == 1 and re.search("^FAIL +BTF", doctor.stdout, re.M)


def as_release(release):
    shim = build("other_release.c", "-shared", "-fPIC")
    return ["env", f"RELEASE={release}", f"LD_PRELOAD={shim}"]


def test_a_kernel_that_can_freeze(spinner):
    result = tracer("-p", spinner.pid, prefix=as_release("6.3.9"))
    assert_one_line(result, 1, "too old", "6.1.36")


def test_an_old_release_with_the_features_backported(spinner):
    flags = ["-p", spinner.pid, "-d", "200ms", "-F", 999, "-o", "out.pb.gz"]
    result = tracer(*flags, prefix=as_release("5.14.0-570.el9"))
    assert result.returncode == 0 and Profile("out.pb.gz").having("main"), result.stderr


def test_too_few_descriptors_gives_no_verifier_dump(spinner):
    result = tracer("-p", spinner.pid, prefix=["prlimit", "--nofile=12:12"])
    assert_one_line(result, 1, "cannot load", "ulimit")
    assert "libbpf" in tracer("-v", "-p", spinner.pid, prefix=["prlimit", "--nofile=12:12"]).stderr


@pytest.mark.parametrize(
    "path, cause",
    [
        ("missing/out.html", "No such file"),
        ("folder.html", "Is a directory"),
        ("/proc/out.html", "cannot write"),
        ("x" * 300 + ".html", "too long"),
    ],
)
def test_an_unwritable_output_is_found_before_the_command_runs(path, cause):
    os.mkdir("folder.html")
    assert_one_line(tracer("-o", path, "--", "touch", "ran"), 1, cause, "-o")
    assert os.listdir() == ["folder.html"]


def test_a_full_disk_keeps_the_old_file_and_the_other_outputs():
    os.mkdir("small")
    script = (
        'mount -t tmpfs -o size=8k none small && echo old >small/out.html && "$@";'
        "echo $? $(ls -A small) $(cat small/out.html)"
    )
    result = tracer(
        "-o",
        "small/out.html",
        "-o",
        "out.pb.gz",
        "--",
        "true",
        prefix=["unshare", "--mount", "sh", "-c", script, "-"],
    )
    assert result.stdout == "1 out.html old\n" and "No space left" in result.stderr
    assert Profile("out.pb.gz").raw["period"]


def test_a_command_that_does_not_exist():
    result = tracer("--", "./missing")
    assert result.returncode == 1 and "cannot run './missing'" in result.stderr
    assert os.listdir() == []


@pytest.mark.parametrize("script, status", [("exit 0", 0), ("exit 7", 7), ("kill -9 $$", 137)])
def test_a_commands_status_and_streams_are_its_own(script, status):
    result = tracer("-o", "out.pb.gz", "--", "sh", "-c", f"cat; {script}", input="hello")
    assert (result.returncode, result.stdout) == (status, "hello")
    assert Path("out.pb.gz").exists()


def test_a_command_inherits_nothing_from_the_tracer():
    probe = ["sh", "-c", "ls /proc/$$/fd; grep -E 'SigBlk|SigIgn' /proc/self/status; ulimit -n"]
    assert tracer("--", *probe).stdout == sh(*probe)


def test_a_command_outlives_the_duration():
    command = ["--", "sh", "-c", "read x; echo $x"]
    attached = Attached("-d", "200ms", "-o", "out.pb.gz", *command, start_new_session=True)
    assert attached.process.wait() == 0
    output, messages = attached.process.communicate("alive\n")
    assert output == "alive\n" and "keeps running" in messages


def test_the_default_outputs_and_the_duration(spinner):
    result = tracer("-p", spinner.pid, "-d", "0.5s")
    page, profile = sorted(os.listdir())
    assert page.endswith(".html") and f"wrote {page}" in result.stderr
    raw = Profile(profile).raw
    assert raw["duration"] >= 5e8 and raw["period"] == 10**9 // 99
    assert abs(raw["time"] / 1e9 - time.time()) < 600
    assert spinner.poll() is None


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_still_writes_the_whole_profile(ending):
    workload = start(
        SYSTEM_PYTHON,
        "-c",
        "import time; print('ready', flush=True); input()\n"
        "while time.process_time() < .4: pass\nprint('done', flush=True); input()",
    )
    attached = Attached(
        "-p",
        workload.pid,
        "-F",
        999,
        "-o",
        "out.pb.gz",
        preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL),
    )
    release(workload)
    workload.stdout.readline()
    assert os.listdir() == []
    attached.finish(ending)
    assert Profile("out.pb.gz").seconds() > 0.3 and os.listdir() == ["out.pb.gz"]
    assert workload.poll() is None


def test_kill_9_leaves_the_target_running_and_nothing_attached(spinner):
    attached = Attached("-p", spinner.pid, "-F", 999)
    descriptors = descriptor_details(attached.process.pid)
    programs = set(re.findall(r"prog_id:\s+(\d+)", descriptors))
    status = Path(f"/proc/{spinner.pid}/status").read_text()
    assert len(programs) >= 4 and "TracerPid:\t0" in status

    def loaded():
        bpftool = shutil.which("bpftool") or unavailable("bpftool is not on PATH")
        return programs & set(re.findall(r"^(\d+):", sh(bpftool, "prog", "list"), re.M))

    assert loaded() == programs
    attached.finish(signal.SIGKILL, status=-signal.SIGKILL)
    wait_until(lambda: not loaded())
    assert "State:\tR" in Path(f"/proc/{spinner.pid}/status").read_text()
    assert os.listdir() == []


def test_under_sudo_the_files_and_the_command_are_the_users(open_folder):
    result = tracer(
        "-o",
        "out.html",
        "--",
        "sh",
        "-c",
        "id -u; id -G; echo $HOME",
        env=as_if_by_sudo(),
        cwd=open_folder,
        umask=0o027,
    )
    assert result.stdout.split() == [str(NOBODY.pw_uid), str(NOBODY.pw_gid), NOBODY.pw_dir]
    status = (open_folder / "out.html").stat()
    assert (status.st_uid, status.st_gid) == (NOBODY.pw_uid, NOBODY.pw_gid)
    assert stat.S_IMODE(status.st_mode) == 0o640


def test_standard_output(spinner):
    result = tracer("-p", spinner.pid, "-d", 0.3, "-F", 999, "-o", "-", "--format", "folded")
    assert os.listdir() == []
    Path("out").write_text(result.stdout)
    assert any("leaf" in names for names, _ in read_folded("out"))


def test_the_tracer_in_a_pid_namespace_of_its_own():
    nested = ["unshare", "--pid", "--fork"]
    result = tracer(
        "-F",
        999,
        "-o",
        "out.pb.gz",
        "--",
        *nested,
        *("sh", "-c", 'read pid rest </proc/self/stat; echo $pid; exec "$0" deep 3'),
        build("frames.c"),
        prefix=[*nested, "--mount-proc"],
    )
    assert result.returncode == 0, result.stderr
    pid = int(result.stdout.split()[0])
    assert 1 < pid < 10
    assert {s.labels["pid"] for s in Profile("out.pb.gz").having("main", "leaf")} == {pid}


def test_doctor():
    workload = start(SYSTEM_PYTHON, "-c", "print('ready', flush=True); input()")
    result = tracer("doctor", "-p", workload.pid)
    assert result.returncode == 0 and "FAIL" not in result.stdout
    assert re.search(r"^ok +runtime +CPython 3\.\d+", result.stdout, re.M)

    bare = start(build("frames.c", "-s"), "spin")
    assert re.search("frames: exported functions only", tracer("doctor", "-p", bare.pid).stdout)
    bare.kill(), bare.wait()
    assert tracer("doctor", "-p", bare.pid).returncode == 1


def test_a_terminal_shows_progress_and_then_the_summary(spinner, tmp_path):
    tmux = [require("tmux"), "-S", tmp_path / "tmux"]
    sh(
        *tmux,
        "new-session",
        "-d",
        "-x",
        120,
        "-y",
        50,
        f"trap : INT; {TRACER} -p {spinner.pid} -o out.html; echo status $?; read x",
    )
    try:

        def screen():
            return sh(*tmux, "capture-pane", "-p")

        wait_until(lambda: re.search(r"recording, \d+ s, [1-9]\d* samples", screen()))
        sh(*tmux, "send-keys", "C-c")
        wait_until(lambda: "status 0" in screen())
        summary = screen()
    finally:
        sh(*tmux, "kill-server")
    assert "recording," not in summary
    assert re.search(r"(9\d|100)\.\d% +(9\d|100)\.\d% +leaf", summary)
    assert re.search(rf"100\.0% +{spinner.pid} +frames", summary)
    assert number_in(summary, "N lost") == 0
    assert all(text in summary for text in ("incomplete", "cost:", "wrote out.html"))


@pytest.mark.parametrize("niceness", [0, 5])
def test_the_tracer_hurries_unless_it_was_given_a_priority(niceness):
    given = os.getpriority(os.PRIO_PROCESS, 0) + niceness
    command = ["sh", "-c", "sleep 0.2; nice; cut -d' ' -f19 /proc/$PPID/stat"]
    result = tracer("-o", "out.pb.gz", "--", *command, prefix=["nice", "-n", niceness])
    assert result.stdout.split() == [str(given), str(given or -20)], result.stderr
