"""A launched command runs as it would without the tracer, also under Debian's sudo."""

import os
import re
import select
import subprocess

import pytest
from harness import TIMEOUT, Profile, build, read_folded, require_root, spawn, tracer
from users import NOBODY, through_sudo

# It outlasts the recording, and then needs its terminal in both directions.
OUTLASTS = "trap '' INT; echo begun; read word; echo got $word; exit 7"


class Terminal:
    """Runs a command as the leader of a new terminal's session."""

    def __init__(self, *command, **options):
        require_root()
        self.master, slave = os.openpty()
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), slave)
        # A background job ignores SIGINT, and would pass that on.
        leader = ["env", "--default-signal=INT", "setsid", "--ctty"]
        self.process = spawn(*leader, *command, **streams, **options)
        self.screen = ""
        os.close(slave)

    def expect(self, text):
        while text not in self.screen:
            assert select.select([self.master], [], [], TIMEOUT)[0], self.screen
            try:
                self.screen += os.read(self.master, 4096).decode(errors="replace")
            except OSError:
                pytest.fail(f"the terminal closed before {text!r}:\n{self.screen}")

    def type(self, text):
        os.write(self.master, text.encode())

    def status(self):
        status = self.process.wait(TIMEOUT)
        os.close(self.master)
        return status


def under_sudo(folder, *arguments, sudo_flags=(), **variables):
    require_root()
    return subprocess.run(
        [*through_sudo(), *sudo_flags, folder / "tracer", *arguments],
        env={"PATH": os.environ["PATH"], **variables},
        cwd=folder,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=TIMEOUT,
    )


@pytest.mark.parametrize("end", ["duration", "ctrl-c"])
@pytest.mark.parametrize("leader", ["sudo", "tracer"])
def test_a_command_keeps_its_terminal_and_status_after_the_recording(open_folder, leader, end):
    terminal = Terminal(
        *(through_sudo() if leader == "sudo" else []),
        *(open_folder / "tracer", "-o", "out.pb.gz", *(["-d", "300ms"] * (end == "duration"))),
        *("--", "sh", "-c", OUTLASTS),
        cwd=open_folder,
    )
    terminal.expect("begun")
    if end == "ctrl-c":
        terminal.type("\x03")
    terminal.expect("waiting for 'sh'")
    assert Profile(open_folder / "out.pb.gz").raw["period"]
    terminal.type("late\n")
    terminal.expect("got late")
    assert terminal.status() == 7


def test_ctrl_c_ends_a_command_that_does_not_catch_it(open_folder):
    command = ["--", "sh", "-c", "echo begun; exec sleep 100"]
    terminal = Terminal(
        *through_sudo(), open_folder / "tracer", "-o", "out.pb.gz", *command, cwd=open_folder
    )
    terminal.expect("begun")
    terminal.type("\x03")
    terminal.expect("wrote out.pb.gz")
    assert terminal.status() == 130


def test_under_sudo_the_program_comes_from_the_users_own_path(open_folder):
    own = open_folder / "venv/bin/pytest"
    own.parent.mkdir(parents=True)
    own.write_text("#!/bin/sh\necho own pytest in $VIRTUAL_ENV\n")
    own.chmod(0o755)
    path = f"{own.parent}:{os.environ['PATH']}"
    result = under_sudo(open_folder, "--", "pytest", PATH=path, VIRTUAL_ENV="venv")
    assert (result.returncode, result.stdout) == (0, "own pytest in venv\n"), result.stderr
    assert re.search(rf"attached to \d+ \({own}\)", result.stderr)


def test_under_sudo_the_environment_is_the_users_with_what_they_added(open_folder):
    own = {"HOME": "/elsewhere", "PYTHONPATH": "a b", "LD_LIBRARY_PATH": "/opt/lib", "EMPTY": ""}
    own |= {"USER": "me", "LOGNAME": "me", "TERM": "xterm"}
    result = under_sudo(open_folder, "--", "env", sudo_flags=["ADDED=1"], **own)
    seen = dict(line.split("=", 1) for line in result.stdout.splitlines())
    del seen["PWD"]  # from the shell that mounts sudo's rule
    assert seen == {**own, "PATH": os.environ["PATH"], "ADDED": "1"}
    assert {path.stat().st_uid for path in open_folder.glob("tracer-*")} == {NOBODY.pw_uid}


@pytest.mark.parametrize("output", ["-", "/dev/stdout"])
def test_a_commands_output_stays_out_of_a_profile_on_standard_output(output, tmp_path):
    command = ["--", build("frames.c"), "deep", 3]
    result = tracer("-F", 999, "-o", output, "--format", "folded", *command)
    (tmp_path / "out").write_text(result.stdout)
    assert any("leaf" in names for names, _ in read_folded("out"))
    assert "ready" in result.stderr.splitlines() and "ready" not in result.stdout.splitlines()
