"""`tracer top`, in tmux and without a terminal."""

import re
import time
from pathlib import Path

import pytest
from harness import TRACER, release, require, require_root, sh, start, tracer, wait_until
from stats import instances


class Terminal:
    def __init__(self):
        self.tmux = [require("tmux"), "-u", "-S", Path("socket").resolve(), "-f", "/dev/null"]
        # The variables are stale, as after a resize.
        shell = "env LC_ALL=C.UTF-8 COLUMNS=40 LINES=10 PS1='$ ' sh"
        sh(*self.tmux, "new-session", "-d", "-x", 110, "-y", 30, shell)
        # Keys that come before the prompt are echoed ahead of it.
        self.wait_for(r"^\$")

    def send(self, *keys):
        sh(*self.tmux, "send-keys", *keys)

    def screen(self):
        return sh(*self.tmux, "capture-pane", "-p")

    def wait_for(self, pattern):
        try:
            wait_until(lambda: re.search(pattern, self.screen(), re.S))
        except AssertionError:
            pytest.fail(f"no {pattern} in\n{self.screen()}")
        return self.screen()


@pytest.fixture
def terminal():
    require_root()
    opened = Terminal()
    yield opened
    sh(*opened.tmux, "kill-server")


def swelling():
    workload = start(instances("header")[0], "swell", "for ever")
    release(workload)
    return workload


def test_the_view_and_its_keys(terminal):
    command = f"{TRACER} top -p {swelling().pid} --stats-interval 100ms --heap-warn 19M"
    terminal.send(
        f"stty -g >before; echo shell; {command}; echo status $?; stty -g >after", "Enter"
    )
    screen = terminal.wait_for(r"[▂-▆]+.*greedy.*thread\n.*instances.*function.*work")
    assert "shell" not in screen
    terminal.send("s", "s")
    terminal.wait_for(r"greedy #\d.*modest #\d.*sort: name")
    terminal.send("/", "MOD", "Enter")
    assert "greedy #" not in terminal.wait_for(r"modest #\d.*/ filter: MOD")
    terminal.send("Enter")
    terminal.wait_for(r"stacks of the contexts named modest.*instance_run > stay_small > work")
    terminal.send("Enter", "/", "Enter", "p")
    paused = terminal.wait_for(r"greedy #\d.*PAUSED").splitlines()[:-2]
    time.sleep(0.4)
    assert terminal.screen().splitlines()[:-2] == paused
    terminal.send("p")
    for columns, rows in [(12, 3), (1, 1), (70, 40)]:
        sh(*terminal.tmux, "resize-window", "-x", columns, "-y", rows)
        time.sleep(0.2)
    screen = terminal.wait_for(r"function.*over --heap|function.*warning.*q quit")
    assert "q quit" in screen.splitlines()[39]
    terminal.send("q")
    assert "over --heap-warn" in terminal.wait_for(r"status 0").replace("\n", "")
    wait_until(lambda: Path("after").exists() and Path("after").read_text())
    assert Path("before").read_text() == Path("after").read_text()
    assert not list(Path().glob("tracer-*"))


def test_ctrl_c_restores_the_terminal_and_a_command_prints_to_a_file(terminal):
    terminal.send(f"echo shell; {TRACER} top -- sh -c 'echo $LINES; sleep 100'", "Enter")
    terminal.wait_for(r"sleep.*q quit")
    terminal.send("C-c")
    assert "q quit" not in terminal.wait_for(r"\nshell\n.*\$ *\n")
    assert [path.read_text() for path in Path().glob("tracer-top-*.log")] == ["10\n"]


def test_plain_tables_without_a_terminal():
    run = tracer("top", "-p", swelling().pid, "-d", "1s", "--stats-interval", "300ms")
    assert run.returncode == 0 and "\x1b" not in run.stdout
    assert run.stdout.count("function, since attach") >= 2
    assert re.search(r"in all.*MiB .* greedy #\d.* instances.* work", run.stdout, re.S)
