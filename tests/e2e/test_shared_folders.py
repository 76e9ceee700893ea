"""Outputs in a folder where other users can lay traps."""

import os
import signal
import stat
import time
from pathlib import Path

import pytest
from harness import Attached, Profile, tracer
from users import NOBODY, STRANGER, as_if_by_sudo

FOLDED = ["--format", "folded"]
OUTPUT_FLAGS = pytest.mark.parametrize("flags", [[*FOLDED, "-o"], ["--stats"]], ids=" ".join)


def give(path, user):
    os.lchown(path, user.pw_uid, user.pw_gid)


def by_sudo(folder, *arguments):
    return tracer(*arguments, "--", "true", env=as_if_by_sudo(), cwd=folder, umask=0o077)


@pytest.fixture
def secret(open_folder):
    path = open_folder / "private/secret"
    path.parent.mkdir(0o700)
    path.write_text("root's own")
    yield path
    assert (path.read_text(), path.stat().st_uid) == ("root's own", 0)
    assert os.listdir(path.parent) == ["secret"]


@OUTPUT_FLAGS
def test_a_link_to_a_folder_gives_no_right_that_the_user_lacks(open_folder, secret, flags):
    (open_folder / "results").symlink_to(secret.parent)
    give(open_folder / "results", STRANGER)
    result = by_sudo(open_folder, *flags, "results/secret")
    assert result.returncode == 1 and "Permission denied" in result.stderr


@OUTPUT_FLAGS
def test_a_link_to_a_file_is_replaced_and_not_followed(open_folder, secret, flags):
    (open_folder / "out").symlink_to(secret)
    give(open_folder / "out", STRANGER)
    assert by_sudo(open_folder, *flags, "out").returncode == 0
    assert stat.S_ISREG((open_folder / "out").lstat().st_mode)


def test_a_folder_that_becomes_a_link_while_recording(open_folder, secret, spinner):
    (open_folder / "results").mkdir()
    give(open_folder / "results", NOBODY)
    flags = ["-p", spinner.pid, *FOLDED, "-o", "results/secret"]
    attached = Attached(*flags, env=as_if_by_sudo(), cwd=open_folder)
    (open_folder / "results").rmdir()
    (open_folder / "results").symlink_to(secret.parent)
    assert "Permission denied" in attached.finish(signal.SIGINT, status=1)


@pytest.mark.parametrize("owner, mode", [(NOBODY, 0o666), (STRANGER, 0o600)])
def test_only_the_users_own_file_passes_on_its_mode(open_folder, owner, mode):
    path = open_folder / "out.pb.gz"
    path.touch()
    path.chmod(0o666)
    give(path, owner)
    assert by_sudo(open_folder, "-o", path).returncode == 0
    assert (stat.S_IMODE(path.stat().st_mode), path.stat().st_uid) == (mode, NOBODY.pw_uid)
    assert Profile(path).raw["period"]


@OUTPUT_FLAGS
@pytest.mark.parametrize("environment", [as_if_by_sudo(), None], ids=["sudo", "root"])
def test_another_users_fifo_receives_nothing(open_folder, flags, environment):
    fifo = open_folder / "out"
    os.mkfifo(fifo)
    fifo.chmod(0o666)
    give(fifo, STRANGER)
    with open(os.open(fifo, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        result = tracer(*flags, fifo, "--", "true", env=environment, cwd=open_folder)
        assert reader.read() == b""
    assert result.returncode == 1 and "belongs to another user" in result.stderr


def test_the_users_own_fifo_receives_the_profile(spinner):
    os.mkfifo("fifo")
    attached = Attached("-p", spinner.pid, "-d", "300ms", *FOLDED, "-o", "fifo")
    attached.read_until(lambda line: "waiting for a reader" in line)
    assert ";leaf " in Path("fifo").read_text()
    attached.finish()


@pytest.mark.parametrize("reader", ["none", "stuck"])
def test_a_fifo_that_is_not_read_lets_sigterm_end_the_tracer(spinner, reader):
    os.mkfifo("fifo")
    if reader == "stuck":
        stuck = os.open("fifo", os.O_RDWR | os.O_NONBLOCK)
        os.write(stuck, bytes(1 << 20))
    # A profile with no sample would be empty, and fit into any pipe.
    flags = ["-d", "300ms", "-F", 999, *FOLDED, "-o", "fifo", "-o", "out.pb.gz"]
    attached = Attached("-p", spinner.pid, *flags)
    time.sleep(1)
    assert attached.process.poll() is None
    assert "nothing read it" in attached.finish(signal.SIGTERM, status=1)
    assert Profile("out.pb.gz").count
    if reader == "stuck":
        os.close(stuck)
